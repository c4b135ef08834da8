// The toolkit behind kitbag in the server scenarios. It speaks both eras, on stdio.

import { serveStdio } from "@modelcontextprotocol/server/stdio";

import { createServer } from "./server.js";

serveStdio(createServer);
