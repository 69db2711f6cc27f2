import { existsSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { replaceCredentials } from "../secrets/credentials.ts";

// Only an HTTP address is percent-encoded. Elsewhere `%`, `?` and `#` are part of a name or a glob, as in the AWS CLI.

/** A single letter before the colon is a drive of Windows. */
const REMOTE = /^([a-z][a-z\d+.-]+):\/\/(?:([^/]*)@)?([^/]*)(.*)$/is;

const DEFAULT_PORTS: Readonly<Record<string, string>> = { sftp: ":22", https: ":443" };

/** What signs an address for S3, CloudFront, Google Cloud Storage or Azure, and differs each time that it is signed. */
const SIGNING =
  /^(x-amz-.*|x-goog-.*|awsaccesskeyid|googleaccessid|key-pair-id|policy|expires|s(v|s|r|rt|p|e|t|i|ip|pr|dd|k[a-z]+))=/i;

export interface RemotePath {
  /** In lower case, without the colon. */
  readonly scheme: string;
  /** These two are as the URL spells them, and empty if it has none. */
  readonly user: string;
  readonly password: string;
  /** With its port, unless that is the default. */
  readonly host: string;
  /** All that follows the host, with its first slash. */
  readonly name: string;
}

export function isRemote(path: string): boolean {
  return REMOTE.test(path);
}

/** Whether the path is a web address, in which `?` starts a query and nothing is a glob. */
export function isWebAddress(path: string): boolean {
  return /^https?:\/\//i.test(path);
}

export function parseRemote(path: string): RemotePath {
  const [, given = "", account = "", address = "", name = ""] = REMOTE.exec(path) ?? [];
  const [scheme, [user = "", ...password]] = [given.toLowerCase(), account.split(":")];
  const port = DEFAULT_PORTS[scheme];
  const host = port ? address.toLowerCase().replace(new RegExp(`${port}$`), "") : address;
  return { scheme, user, password: password.join(":"), host, name };
}

/**
 * One spelling for all paths to a name, without credentials. A link at the name itself is not followed, since a sender
 * may point it elsewhere. The place of a URL that has a password or a signature is not enough to open it.
 */
export function placeOf(path: string): string {
  if (!isRemote(path)) return localPlace(path);
  const { scheme, user, host, name } = parseRemote(path);
  if (isWebAddress(path)) return `${scheme}://${host}${withoutSignature(name)}`;
  // In an object's key, each slash and dot counts.
  const plain = scheme === "sftp" ? name.replace(/\/(\.?\/)+/g, "/") : name;
  return `${scheme}://${user && `${user}@`}${host}${plain}`;
}

/** A path as messages and records show it: a local one as it was given, and a URL without its credentials. */
export function shown(path: string): string {
  return isRemote(path) ? placeOf(path) : path;
}

/** The last name of a path. */
export function nameOf(path: string): string {
  if (!isRemote(path)) return basename(path);
  const name = isWebAddress(path) ? path.replace(/[?#].*/s, "") : path;
  return name.slice(name.lastIndexOf("/") + 1);
}

/** The path of `name` in the folder that holds `path`, or that `path` is if it ends in a slash. */
export function beside(path: string, name: string): string {
  if (!isRemote(path)) return join(dirname(`${path}_`), name);
  const file = isWebAddress(path) ? path.replace(/[?#].*/s, "") : path;
  return parseRemote(file).name === "" ? `${file}/${name}` : file.slice(0, file.lastIndexOf("/") + 1) + name;
}

function localPlace(path: string): string {
  const full = resolve(path);
  const directory = dirname(full);
  if (directory === full) return full;
  return join(existsSync(directory) ? realpathSync.native(directory) : localPlace(directory), basename(full));
}

/** The rest of the query stays, since `?day=1` and `?day=2` are two files. */
function withoutSignature(name: string): string {
  const [, file = "", query = ""] = /^([^?#]*)\??([^#]*)/.exec(name) ?? [];
  const all = query.split("&").filter(Boolean);
  const plain = all.filter((each) => replaceCredentials(`?${each}`, () => "") === `?${each}`);
  const kept = plain.length === all.length ? all : plain.filter((each) => !SIGNING.test(each));
  return kept.length > 0 ? `${file}?${kept.join("&")}` : file;
}
