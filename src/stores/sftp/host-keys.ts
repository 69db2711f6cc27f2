import { createHmac, hash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { BatchError } from "../../errors/errors.ts";
import type { SftpOptions } from "../built-in.ts";
import { ifThere } from "../local-disk.ts";

const SYSTEM_FILE = "/etc/ssh/ssh_known_hosts";

/** Says why a server's key is not to be trusted, or nothing if it is. It is synchronous, since ssh2 takes any promise for a yes. */
export type HostKeyCheck = (key: Buffer) => BatchError | undefined;

export async function hostKeyCheck(host: string, port: number, options: SftpOptions): Promise<HostKeyCheck> {
  const name = port === 22 ? host : `[${host}]:${port}`;
  const refusal = (code: string, key: Buffer, problem: string): BatchError =>
    new BatchError(code, `The host key of ${name}, ${fingerprintOf(key)}, ${problem} Nothing was sent to that server.`);
  const ASK = "Ask the server's owner whether that is its key";

  if (options.fingerprint !== undefined) {
    const given = [options.fingerprint].flat().map((each) => each.replace(/=$/, ""));
    return (key) =>
      given.includes(fingerprintOf(key))
        ? undefined
        : refusal("HOST_KEY_CHANGED", key, `is not the one in \`fingerprint\`. ${ASK}.`);
  }

  const files = options.knownHosts ? [options.knownHosts] : [join(homedir(), ".ssh/known_hosts"), SYSTEM_FILE];
  const texts = await Promise.all(files.map((file) => ifThere(readFile(file, "utf8"))));
  const entries = texts.flatMap((text) => entriesFor(name, text ?? ""));
  const where = files.join(" or ");
  return (key) => {
    const markers = entries.filter((entry) => entry.key.equals(key)).map(({ marker }) => marker);
    if (markers.includes("@revoked")) return refusal("HOST_KEY_REVOKED", key, `is revoked in ${where}.`);
    if (markers.includes("")) return undefined;
    return entries.some(({ marker }) => marker === "")
      ? refusal("HOST_KEY_CHANGED", key, `is not the one in ${where}. ${ASK}.`)
      : refusal(
          "HOST_KEY_UNKNOWN",
          key,
          `is not in ${where}. ${ASK}, and add it there or give sftpStore its \`fingerprint\`.`,
        );
  };
}

function fingerprintOf(key: Buffer): string {
  return `SHA256:${hash("sha256", key, "base64").replace(/=$/, "")}`;
}

/** The lines of a known_hosts file that are about the host. sshd(8) describes the format. */
function entriesFor(name: string, text: string): { marker: string; key: Buffer }[] {
  return text.split("\n").flatMap((line) => {
    const [, marker = "", hosts, key = ""] = /^\s*(?:(@\S+)\s+)?([^\s#@]\S*)\s+\S+\s+(\S+)/.exec(line) ?? [];
    return hosts && names(hosts, name) ? [{ marker, key: Buffer.from(key, "base64") }] : [];
  });
}

function names(hosts: string, name: string): boolean {
  const [, salt, digest] = /^\|1\|(.*)\|(.*)$/.exec(hosts) ?? [];
  if (salt) return createHmac("sha1", Buffer.from(salt, "base64")).update(name).digest("base64") === digest;
  const matching = hosts.split(",").filter((pattern) => {
    const literal = pattern.replace(/^!/, "").replace(/[$()+.[\\\]^{|}]/g, "\\$&");
    return new RegExp(`^${literal.replaceAll("*", ".*").replaceAll("?", ".")}$`, "i").test(name);
  });
  return matching.length > 0 && !matching.some((pattern) => pattern.startsWith("!"));
}
