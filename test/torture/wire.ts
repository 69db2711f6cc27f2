import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

const PORTS: Record<string, number> = { "postgres:": 5432, "mysql:": 3306, "redis:": 6379, "amqp:": 5672 };

/** Loopback proxies in front of a scenario's servers, whose connections can all be cut at once. */
export class Wire {
  readonly #servers: ReturnType<typeof createServer>[] = [];
  readonly #clients = new Set<Socket>();
  readonly #muted = new WeakSet<Socket>();

  get isUsed() {
    return this.#servers.length > 0;
  }

  /** The URL by which the server is reached through a proxy. That of a SQLite file stays as it is. */
  async before(url: string) {
    if (url.startsWith("sqlite:")) return url;
    const target = new URL(url);
    const server = createServer((client) => {
      const upstream = connect(Number(target.port || PORTS[target.protocol]), target.hostname);
      for (const socket of [client, upstream]) socket.setNoDelay().on("error", () => {});
      this.#clients.add(client);
      client.on("data", (sent) => upstream.write(sent));
      upstream.on("data", (reply) => this.#muted.has(client) || client.write(reply));
      upstream.on("close", () => client.destroy());
      client.on("close", () => (this.#clients.delete(client), upstream.end()));
    });
    this.#servers.push(server);
    await once(server.listen(0, "127.0.0.1"), "listening");
    const proxied = new URL(url);
    proxied.host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
    return proxied.href;
  }

  /** For `mutedMs` before the cut, the servers still get what is sent, and their replies are lost. Resolves to how many it cut. */
  async cut(mutedMs: number) {
    const clients = [...this.#clients];
    for (const client of clients) this.#muted.add(client);
    await sleep(mutedMs);
    const open = clients.filter(({ destroyed }) => !destroyed);
    for (const client of open) client.destroy();
    return open.length;
  }

  close() {
    for (const server of this.#servers) server.close();
    for (const client of this.#clients) client.destroy();
  }
}
