import { once } from "node:events";
import { createServer } from "node:http";
import { isIPv6, type AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { BatchError, messageOf } from "../errors/errors.ts";
import type { Handler } from "./handler.ts";

/** How long the requests in hand get to finish. */
const GRACE_MS = 5000;

export interface Listener {
  readonly url: string;
  close(): Promise<void>;
}

export async function listen(handler: Handler, host: string, port: number): Promise<Listener> {
  const answer = getRequestListener(handler);
  let isClosing = false;
  const server = createServer({ headersTimeout: 10_000, requestTimeout: 30_000 }, (request, response) => {
    // Closing ends only the connections that are idle at that moment, and a browser keeps its own open.
    response.once("close", () => isClosing && server.closeIdleConnections());
    void answer(request, response);
  });
  await once(server.listen(port, host), "listening").catch((error: unknown) => {
    throw new BatchError("INVALID_USAGE", `Cannot listen: ${messageOf(error)}. Choose another --port or --host.`);
  });
  // It listens on TCP, and so its address is no path.
  const bound = server.address() as AddressInfo;
  return {
    url: `http://${isIPv6(host) ? `[${host}]` : host}:${bound.port}/`,
    async close() {
      isClosing = true;
      const deadline = setTimeout(() => server.closeAllConnections(), GRACE_MS);
      await new Promise((resolve) => server.close(resolve));
      clearTimeout(deadline);
    },
  };
}
