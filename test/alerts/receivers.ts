import { once } from "node:events";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { createServer, type IncomingHttpHeaders } from "node:http";
import { connect, type AddressInfo } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { onTestFinished, vi } from "vitest";
import { scratchDirectory } from "../support/databases.ts";
import { freePort } from "../support/private-server.ts";
import { startProcess } from "../support/processes.ts";

export const PATIENCE = { timeout: 90_000, interval: 50 };

export interface Posted {
  readonly path: string;
  readonly headers: IncomingHttpHeaders;
  readonly body: Record<string, string>;
  readonly status: number | "unanswered";
}

/** A webhook on loopback. `answer` chooses each status. */
export async function webhookReceiver(answer: (body: Posted["body"]) => Posted["status"] = () => 200) {
  const posted: Posted[] = [];
  const server = createServer((request, response) => {
    const take = (json: string) => {
      const body = JSON.parse(json);
      const status = answer(body);
      posted.push({ path: request.url ?? "", headers: request.headers, body, status });
      if (status !== "unanswered") response.writeHead(status, { location: "/elsewhere" }).end();
    };
    // A sender may be killed in the middle of its request.
    text(request).then(take, () => {});
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const taken = () => posted.filter(({ status }) => status === 200).map(({ body }) => body);
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, posted, taken };
}

/** Debian's aiosmtpd. */
export const SMTP_SERVER = existsSync("/usr/bin/aiosmtpd") ? "/usr/bin/aiosmtpd" : undefined;

/** An SMTP server on loopback that delivers to a maildir. It is down until it is started. */
export async function mailServer() {
  const [port, maildir] = [await freePort(), join(scratchDirectory(), "mail")];
  const start = async () => {
    startProcess(SMTP_SERVER ?? "", ["-n", "-l", `127.0.0.1:${port}`, "-c", "aiosmtpd.handlers.Mailbox", maildir]);
    await vi.waitFor(async () => {
      const socket = connect(port, "127.0.0.1");
      await once(socket, "data").finally(() => socket.destroy());
    }, PATIENCE);
  };
  const letters = () =>
    readdirSync(join(maildir, "new")).map((name) => readFileSync(join(maildir, "new", name), "utf8"));
  return { url: `smtp://127.0.0.1:${port}`, start, letters };
}
