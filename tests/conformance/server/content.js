// Content blocks, and the smallest media that are still what they claim to be.

import { crc32, deflateSync } from "node:zlib";

function uint32(number) {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(number);
  return bytes;
}

function pngChunk(type, data) {
  const body = Buffer.concat([Buffer.from(type), data]);
  return Buffer.concat([uint32(data.length), body, uint32(crc32(body))]);
}

export const RED_PIXEL = Buffer.concat([
  Buffer.from("\x89PNG\r\n\x1a\n", "latin1"),
  pngChunk("IHDR", Buffer.concat([uint32(1), uint32(1), Buffer.of(8, 2, 0, 0, 0)])),
  pngChunk("IDAT", deflateSync(Buffer.of(0, 255, 0, 0))),
  pngChunk("IEND", Buffer.of()),
]).toString("base64");

// Two samples of 8-bit mono at 8 kHz.
const SILENCE = btoa("RIFF&\0\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0@\x1f\0\0@\x1f\0\0\x01\0\b\0data\x02\0\0\0\x80\x80");

export const image = { type: "image", mimeType: "image/png", data: RED_PIXEL };
export const audio = { type: "audio", mimeType: "audio/wav", data: SILENCE };
export const text = (words) => ({ type: "text", text: words });
export const embedded = (uri, words) => ({ type: "resource", resource: { uri, mimeType: "text/plain", text: words } });

export const reply = (words) => ({ content: [text(words)] });
export const fromUser = (...blocks) => ({ messages: blocks.map((content) => ({ role: "user", content })) });
