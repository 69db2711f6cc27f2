import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import type { IncomingMessage, ServerResponse } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import { join } from "node:path";
import { promisify } from "node:util";
import { onTestFinished } from "vitest";
import { scratchDirectory } from "./databases.ts";
import { GATEWAY, listen, newBucket, startProxy, startSftp, type ProxyOptions } from "./loopback-stores.ts";
import { describeWith } from "./servers.ts";

export { sshKey, type Fault, type Passing } from "./loopback-stores.ts";

const run = promisify(execFile);

/** Suites that need the S3 gateway. `.ci/run` installs sshd along with that, so those for SFTP go by it too. */
export const describeS3 = describeWith(GATEWAY);
export const describeSftp = describeS3;

// Each of these is removed after the test.
export const testBucket = () => newBucket(onTestFinished);
export const testSftp = (settings?: readonly string[], flags?: string) => startSftp(onTestFinished, settings, flags);
export const transferProxy = (target: number, options?: ProxyOptions) => startProxy(onTestFinished, target, options);

/** Removes the hidden files of a folder, as a server's nightly clean-up may. */
export function sweepFolder(directory: string) {
  for (const name of readdirSync(directory)) if (name.startsWith(".")) rmSync(join(directory, name));
}

/** Answers a request in place of the server if it returns true. */
type Handler = (request: IncomingMessage, response: ServerResponse) => boolean | undefined;

/** Serves `files`, by paths such as `/a.csv`, with ETags and ranges. Its certificate is `ca`, which is also in `caFile`. */
export async function testHttps(files: Map<string, Buffer>, handler?: Handler) {
  const directory = scratchDirectory();
  const [keyFile, caFile] = [join(directory, "key.pem"), join(directory, "ca.pem")];
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -days 2".split(" ");
  await run("openssl", [...request, "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", keyFile, "-out", caFile]);
  const ca = readFileSync(caFile, "utf8");
  const port = await listen(
    onTestFinished,
    createHttpsServer({ key: readFileSync(keyFile), cert: ca }, (asked, response) => {
      if (handler?.(asked, response)) return;
      const file = files.get(decodeURIComponent((asked.url ?? "").replace(/\?.*/, "")));
      if (!file) return void response.writeHead(404).end();
      const etag = `"${createHash("md5").update(file).digest("hex")}"`;
      if ((asked.headers["if-match"] ?? etag) !== etag) return void response.writeHead(412).end();
      response.setHeader("etag", etag);
      const [, first, last] = /^bytes=(\d+)-(\d*)$/.exec(asked.headers.range ?? "") ?? [];
      if (first === undefined) return void response.end(file);
      const [start, end] = [Number(first), Math.min(last ? Number(last) + 1 : Infinity, file.length)];
      if (start >= end) return void response.writeHead(416, { "content-range": `bytes */${file.length}` }).end();
      response.statusCode = 206;
      response.setHeader("content-range", `bytes ${start}-${end - 1}/${file.length}`).end(file.subarray(start, end));
    }),
  );
  return { url: `https://127.0.0.1:${port}`, port, ca, caFile };
}
