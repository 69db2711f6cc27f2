import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { onTestFinished } from "vitest";

/** What happens to a message: it is lost, only its reply is lost, or it arrives after the client has given up. */
export type Mishap = "dropped" | "unanswered" | "late";

/** A loopback proxy in front of a server's URL. `judge` sees what the client sends, and may name a mishap for it. */
export async function faultyProxy(url: string, judge: (sent: Buffer) => Mishap | undefined) {
  const target = new URL(url);
  const sockets = new Set<Socket>();
  const held: (() => Promise<unknown>)[] = [];
  const server = createServer((client) => {
    const upstream = connect(Number(target.port || (url.startsWith("postgres") ? 5432 : 3306)), target.hostname);
    let isCut = false;
    for (const socket of [client, upstream]) sockets.add(socket.setNoDelay().on("error", () => undefined));
    upstream.on("data", (reply) => (isCut ? upstream.end() : client.write(reply)));
    upstream.on("close", () => client.destroy());
    client.on("close", () => isCut || upstream.end());
    client.on("data", (sent: Buffer) => {
      const mishap = judge(sent);
      if (mishap === undefined || mishap === "unanswered") upstream.write(sent);
      // By then a successor may have had the server end the session.
      if (mishap === "late")
        held.push(
          async () => !upstream.writable || new Promise((closed) => upstream.once("close", closed).write(sent)),
        );
      if (mishap === "dropped") upstream.end();
      isCut = mishap !== undefined;
      if (isCut) client.destroy();
    });
  });
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const proxied = new URL(url);
  proxied.host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  return {
    url: proxied.href,
    /** Delivers the late messages, and resolves when the server has answered them. */
    deliverLate: () => Promise.all(held.splice(0).map((deliver) => deliver())),
  };
}

/** The text in a message, also that which MySQL is sent in hex. */
export function textOf(data: Buffer) {
  return data.toString("latin1").replace(/x'(\w+)'/g, (_, hex: string) => Buffer.from(hex, "hex").toString("latin1"));
}
