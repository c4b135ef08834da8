// Downloads one page, within limits, and turns it into text.

import { convert } from "html-to-text";

const TIMEOUT_SECONDS = 30;
const MAX_BYTES = 5 << 20;
const TEXT_TYPES = /^text\/|[/+](json|xml|yaml|javascript)\b/i;

/**
 * @param {string} url
 * @param {AbortSignal} cancelled
 * @returns {Promise<string>}
 */
export async function fetchText(url, cancelled) {
  const late = AbortSignal.timeout(TIMEOUT_SECONDS * 1000);
  try {
    const response = await fetch(url, {
      signal: AbortSignal.any([cancelled, late]),
      headers: { accept: "text/html, text/*;q=0.9, */*;q=0.5", "user-agent": "kitbag-web/0.1" },
    });
    const type = response.headers.get("content-type") ?? "text/plain";
    if (!response.ok || !TEXT_TYPES.test(type)) {
      await response.body?.cancel();
      throw new Error(response.ok ? `it is ${type}, not text` : `HTTP ${response.status}`);
    }
    const { bytes, whole } = await download(response);
    const source = decode(bytes, type);
    const text = /html/i.test(type) ? htmlToText(source, response.url) : source;
    return whole ? text : `${text}\n\n[the page goes on past the limit of ${MAX_BYTES >> 20} MiB]`;
  } catch (error) {
    const reason = late.aborted ? `no answer within ${TIMEOUT_SECONDS} s` : rootCause(error);
    throw new Error(`could not fetch ${url}: ${reason}`, { cause: error });
  }
}

/** @param {Response} response */
async function download(response) {
  /** @type {Uint8Array[]} */
  const chunks = [];
  let size = 0;
  for await (const chunk of response.body ?? []) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > MAX_BYTES) break;
  }
  return { bytes: Buffer.concat(chunks, Math.min(size, MAX_BYTES)), whole: size <= MAX_BYTES };
}

/**
 * Takes the encoding from the header, else from the page's own head, else as UTF-8.
 * @param {Buffer} bytes
 * @param {string} type
 */
function decode(bytes, type) {
  const head = /html/i.test(type) ? bytes.toString("latin1", 0, 1024) : "";
  const label = /charset=["']?([\w-]+)/i.exec(`${type} ${head}`)?.[1];
  try {
    // Unless it streams, Node 20 reads windows-1252 as Latin-1 and loses its quotes and dashes.
    return new TextDecoder(label).decode(bytes, { stream: true });
  } catch {
    return new TextDecoder().decode(bytes);
  }
}

/**
 * @param {string} html
 * @param {string} base
 */
function htmlToText(html, base) {
  const pathRewrite = (/** @type {string} */ href) => URL.parse(href, base)?.href ?? href;
  const unread = ["script", "style", "template", "svg", "img", "nav"];
  const headings = ["h1", "h2", "h3", "h4", "h5", "h6"];
  return convert(html, {
    wordwrap: false,
    limits: { maxDepth: 200 },
    selectors: [
      ...unread.map((selector) => ({ selector, format: "skip" })),
      ...headings.map((selector) => ({ selector, options: { uppercase: false } })),
      { selector: "a", options: { pathRewrite, hideLinkHrefIfSameAsText: true } },
      { selector: 'a[href^="#"]', format: "inline" },
      { selector: "table", format: "dataTable", options: { uppercaseHeaderCells: false } },
    ],
  });
}

/**
 * `fetch` itself says only "fetch failed".
 * @param {unknown} error
 * @returns {string}
 */
function rootCause(error) {
  if (error instanceof AggregateError) return rootCause(error.errors[0]);
  if (error instanceof Error) return error.cause ? rootCause(error.cause) : error.message;
  return String(error);
}
