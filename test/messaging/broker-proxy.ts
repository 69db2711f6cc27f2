import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { onTestFinished } from "vitest";

/** A loopback proxy in front of a broker's URL, which can be taken down and brought up again. */
export async function brokerProxy(url: string) {
  const target = new URL(url);
  const sockets = new Set<Socket>();
  let isUp = true;
  const server = createServer((client) => {
    if (!isUp) return void client.destroy();
    const upstream = connect(Number(target.port || (target.protocol === "amqp:" ? 5672 : 6379)), target.hostname);
    for (const socket of [client, upstream]) sockets.add(socket.setNoDelay().on("error", () => undefined));
    client.pipe(upstream).pipe(client);
  });
  const cut = () => sockets.forEach((socket) => socket.destroy());
  onTestFinished(() => {
    server.close();
    cut();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const proxied = new URL(url);
  proxied.host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  /** The connections that are open carry nothing any more, not even their end. */
  const silence = () => sockets.forEach((socket) => socket.unpipe().pause());
  return { url: proxied.href, cut, silence, down: () => ((isUp = false), cut()), up: () => void (isUp = true) };
}
