import { ResourceTemplate } from "@modelcontextprotocol/server";

import { RED_PIXEL } from "./content.js";

const FIXED = {
  "static-text": { mimeType: "text/plain", text: "This is the content of the static text resource." },
  "static-binary": { mimeType: "image/png", blob: RED_PIXEL },
  "watched-resource": { mimeType: "text/plain", text: "This never changes." },
};

export function addResources(server) {
  for (const [name, content] of Object.entries(FIXED)) {
    const about = { description: `A fixed ${content.mimeType} resource`, mimeType: content.mimeType };
    server.registerResource(name, `test://${name}`, about, (uri) => ({ contents: [{ uri: uri.href, ...content }] }));
  }

  const mimeType = "application/json";
  server.registerResource(
    "template",
    new ResourceTemplate("test://template/{id}/data", { list: undefined }),
    { description: "Data for any id", mimeType },
    (uri, { id }) => ({ contents: [{ uri: uri.href, mimeType, text: JSON.stringify({ id }) }] }),
  );

  // No resource changes, so a legacy subscription needs no more than accepting.
  for (const method of ["resources/subscribe", "resources/unsubscribe"]) {
    server.server.setRequestHandler(method, () => ({}));
  }
}
