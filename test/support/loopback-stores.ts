// Buckets, SFTP servers and a faulty proxy. They do without Vitest, since the torture run and the benchmark use them too.
import { execFile, spawn } from "node:child_process";
import { createHash, randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer, type AddressInfo, type Server, type Socket } from "node:net";
import { tmpdir, userInfo } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import * as sdk from "@aws-sdk/client-s3";

const run = promisify(execFile);
export const GATEWAY = process.env.BATCHWRIGHT_TEST_S3;
const SSHD = "/usr/sbin/sshd";

/** Takes a clean-up. They are to run in reverse order. */
export type AtEnd = (cleanUp: () => void | Promise<void>) => void;

/** Collects clean-ups where no test does. */
export function cleanUps() {
  const all: Parameters<AtEnd>[0][] = [];
  const atEnd: AtEnd = (cleanUp) => void all.unshift(cleanUp);
  async function end() {
    for (const cleanUp of all.splice(0)) await cleanUp();
  }
  return { atEnd, end };
}

/** Listens on a free loopback port until the end. */
export async function listen(atEnd: AtEnd, server: Server) {
  const sockets = new Set<Socket>();
  server.on("connection", (socket: Socket) => sockets.add(socket.on("error", () => undefined)));
  atEnd(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}

/** A new bucket, which is removed at the end. */
export async function newBucket(atEnd: AtEnd) {
  const { origin, port, username: accessKeyId, password: secretAccessKey } = new URL(GATEWAY ?? "");
  const Bucket = `test-${randomUUID()}`;
  /** For an S3Client, or for the `client` of `s3Store`. Give it a proxy's port to go through that. */
  const config = (through = Number(port)) => ({
    endpoint: Object.assign(new URL(origin), { port: through }).origin,
    region: "us-east-1",
    credentials: { accessKeyId, secretAccessKey },
    forcePathStyle: true,
    requestChecksumCalculation: "WHEN_REQUIRED" as const,
  });
  const client = new sdk.S3Client(config());
  const keys = async () => {
    const found: string[] = [];
    for await (const { Contents = [] } of sdk.paginateListObjectsV2({ client }, { Bucket }))
      found.push(...Contents.map(({ Key = "" }) => Key));
    return found;
  };
  const uploads = async () => (await client.send(new sdk.ListMultipartUploadsCommand({ Bucket }))).Uploads ?? [];
  const remove = (Key: string) => client.send(new sdk.DeleteObjectCommand({ Bucket, Key }));
  const sweep = async () => {
    for (const { Key, UploadId } of await uploads())
      await client.send(new sdk.AbortMultipartUploadCommand({ Bucket, Key, UploadId }));
  };
  await client.send(new sdk.CreateBucketCommand({ Bucket }));
  atEnd(async () => {
    await sweep();
    await Promise.all((await keys()).map(remove));
    await client.send(new sdk.DeleteBucketCommand({ Bucket }));
    client.destroy();
  });
  return {
    name: Bucket,
    /** Without a final slash. */
    url: `s3://${Bucket}`,
    port: Number(port),
    client,
    config,
    /** For a child process, or for `vi.stubEnv`. */
    env: (through?: number) => ({
      AWS_ENDPOINT_URL: config(through).endpoint,
      AWS_REGION: "us-east-1",
      AWS_ACCESS_KEY_ID: accessKeyId,
      AWS_SECRET_ACCESS_KEY: secretAccessKey,
      AWS_EC2_METADATA_DISABLED: "true",
    }),
    put: (Key: string, content: string | Uint8Array) =>
      client.send(new sdk.PutObjectCommand({ Bucket, Key, Body: Buffer.from(content) })),
    async get(Key: string) {
      const { Body } = await client.send(new sdk.GetObjectCommand({ Bucket, Key }));
      return Buffer.from((await Body?.transformToByteArray()) ?? []);
    },
    remove,
    keys,
    /** The multipart uploads that are open. */
    uploads,
    /** Aborts them all, as a lifecycle rule does. */
    sweep,
  };
}

/** Makes a key at `path`, and its public half beside it. */
export async function sshKey(path: string, type = "ed25519", passphrase = "") {
  await run("ssh-keygen", ["-q", "-t", type, "-N", passphrase, "-C", "", "-f", path]);
  return readFileSync(`${path}.pub`, "utf8").trim();
}

/**
 * OpenSSH's server on a free port, which lets this process's user in with a new key. Each connection gets an sshd of
 * its own, as under inetd. `settings` are lines of sshd_config, and come before ours. `flags` are sftp-server's.
 */
export async function startSftp(atEnd: AtEnd, settings: readonly string[] = [], flags = "") {
  const home = mkdtempSync(join(tmpdir(), "batchwright-"));
  atEnd(() => rmSync(home, { recursive: true, force: true }));
  const [directory, keys] = [join(home, "files"), join(home, ".ssh")];
  for (const each of [directory, keys]) mkdirSync(each);
  const [hostKey] = await Promise.all([sshKey(join(home, "host")), sshKey(join(keys, "id_ed25519"))]);
  const lines = [
    ...settings,
    `HostKey ${join(home, "host")}`,
    `AuthorizedKeysFile ${join(keys, "id_ed25519.pub")}`,
    `Subsystem sftp internal-sftp -d ${directory}`,
    `ForceCommand internal-sftp -d ${directory} ${flags}`,
    "DisableForwarding yes",
    "PasswordAuthentication no",
    "KbdInteractiveAuthentication no",
    "StrictModes no",
  ];
  writeFileSync(join(home, "sshd_config"), lines.join("\n"));
  // Debian's service makes this folder, which sshd needs when it runs as root.
  if (process.getuid?.() === 0) mkdirSync("/run/sshd", { recursive: true });
  const port = await listen(
    atEnd,
    createServer({ pauseOnConnect: true, noDelay: true }, (socket) => {
      const args = ["-i", "-f", join(home, "sshd_config"), "-E", join(home, "sshd.log")];
      // It ends when its connection does.
      spawn(SSHD, args, { stdio: [socket, socket, "ignore"] }).on("exit", () => socket.destroy());
      socket.destroy();
    }),
  );
  const digest = createHash("sha256").update(Buffer.from(hostKey.split(" ")[1] ?? "", "base64"));
  const fingerprint = `SHA256:${digest.digest("base64").replace(/=+$/, "")}`;
  writeFileSync(join(keys, "known_hosts"), `[127.0.0.1]:* ${hostKey}\n`);
  const urlAt = (through: number) => `sftp://${userInfo().username}@127.0.0.1:${through}${directory}`;
  return {
    /** Of `directory`, without a final slash. */
    url: urlAt(port),
    /** The same through a proxy's port. */
    urlAt,
    /** An empty folder, which the test may read and write directly. */
    directory,
    port,
    hostKey,
    /** For `sftpStore`. */
    options: { privateKey: readFileSync(join(keys, "id_ed25519"), "utf8"), fingerprint },
    /** For a child process, or for `vi.stubEnv`: a home with the key and known_hosts, and no agent. */
    env: { HOME: home, SSH_AUTH_SOCK: "" },
  };
}

/** What befalls a connection at some bytes: it is closed, it goes silent, or they arrive and the reply to them is lost. */
export type Fault = "cut" | "stall" | "unanswered";

export interface Passing {
  readonly bytes: Buffer;
  readonly isReply: boolean;
  /** How many bytes have gone this way on this connection before. */
  readonly offset: number;
}

export interface ProxyOptions {
  /** Sees all bytes. */
  readonly judge?: (passing: Passing) => Fault | undefined;
  /** Added to each round trip, in ms. */
  readonly delay?: number;
}

/** A loopback proxy in front of a loopback port. */
export async function startProxy(atEnd: AtEnd, target: number, { judge, delay = 0 }: ProxyOptions = {}) {
  /** `sent` and `received` are the bytes that clients have. */
  const counts = { connections: 0, sent: 0, received: 0, faults: 0 };
  const server = createServer({ noDelay: true }, (client) => {
    counts.connections++;
    const upstream = connect({ port: target, host: "127.0.0.1", noDelay: true }).on("error", () => undefined);
    let fault: Fault | undefined;
    const relay = (from: Socket, to: Socket, isReply: boolean) => {
      const later = (work: () => unknown) => (isReply && delay > 0 ? void setTimeout(work, delay) : work());
      let offset = 0;
      to.on("drain", () => from.resume());
      from.on("close", () => later(() => (fault === "stall" && isReply) || to.end()));
      from.on("data", (bytes: Buffer) => {
        if (fault === "stall") return;
        if (fault === "unanswered" && isReply) return void client.destroy();
        const verdict = fault ? undefined : judge?.({ bytes, isReply, offset });
        offset += bytes.length;
        if (verdict) [fault, counts.faults] = [verdict, counts.faults + 1];
        if (verdict === "stall") return;
        if (verdict === "cut" || (verdict && isReply)) return void client.destroy();
        counts[isReply ? "received" : "sent"] += bytes.length;
        later(() => to.write(bytes) || from.pause());
      });
    };
    relay(client, upstream, false);
    relay(upstream, client, true);
    client.on("close", () => upstream.destroySoon());
  });
  return { port: await listen(atEnd, server), counts };
}
