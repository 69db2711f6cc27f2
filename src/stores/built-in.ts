import { JobDefinitionError } from "../errors/errors.ts";
import { keepHidden } from "../secrets/redact.ts";
import { checkKeys } from "../values/option-checks.ts";
import type { FileSource, FileStore } from "./file-store.ts";
import { Transfers, type TransferOptions } from "./remote/transfers.ts";

// Each store's code and library are loaded by its first request.

export interface S3Options extends TransferOptions {
  /** An `S3Client`, or the settings for one. By default the SDK finds its own, in the environment and in `~/.aws`. */
  readonly client?: object | undefined;
  /** Added to each request that makes an object, as in `{ ServerSideEncryption: "aws:kms" }`. */
  readonly upload?: Readonly<Record<string, unknown>> | undefined;
  /** The prefix, in an output's bucket, of the notes that say whose an open upload is. Default `".batchwright/"`. */
  readonly staging?: string | undefined;
}

export interface SftpOptions extends TransferOptions {
  /** The key's text. Without a key, password or agent, those of `ssh` are used: `SSH_AUTH_SOCK` and `~/.ssh/id_*`. */
  readonly privateKey?: string | Uint8Array | undefined;
  readonly passphrase?: string | undefined;
  readonly password?: string | undefined;
  /** The path of an agent's socket. */
  readonly agent?: string | undefined;
  /** The server's key as `ssh-keygen -l` shows it, `SHA256:…`, or several. It takes the place of known_hosts. */
  readonly fingerprint?: string | readonly string[] | undefined;
  /** The path of a known_hosts file. The default is the user's and the system's. */
  readonly knownHosts?: string | undefined;
  /** A folder on the server in which files are uploaded before they are renamed. The default is the output's own. */
  readonly staging?: string | undefined;
  /** ssh2's option of this name, for a server that has none of the usual ciphers or key exchanges. */
  readonly algorithms?: object | undefined;
}

export interface HttpsOptions extends TransferOptions {
  /** Sent with each request, but not after a redirect to another origin. */
  readonly headers?: Readonly<Record<string, string>> | undefined;
  /** The certificates to trust in place of the usual ones, in PEM. */
  readonly ca?: string | undefined;
  /** An `https.Agent`, for a proxy or a client certificate. */
  readonly agent?: object | undefined;
}

/** S3, or a service that speaks its protocol, for a job's `stores`. */
export function s3Store(options: S3Options = {}): FileStore {
  const transfers = transfersOf("s3Store", options, ["client", "upload", "staging"]);
  const loaded = once(async () => new (await import("./s3/s3-store.ts")).S3Store(options, transfers));
  return {
    ...lazyStore(loaded),
    stageCopy: async (from, to, staging) => (await loaded()).stageCopy(from, to, staging),
    removeVersion: async (file) => (await loaded()).removeVersion(file),
  };
}

/** SFTP, for a job's `stores`. The server's key must be in known_hosts, or match `fingerprint`. */
export function sftpStore(options: SftpOptions = {}): FileStore {
  const known = ["privateKey", "passphrase", "password", "agent", "fingerprint", "knownHosts", "staging", "algorithms"];
  const transfers = transfersOf("sftpStore", options, known);
  if (![options.fingerprint ?? []].flat().every((each) => /^SHA256:[A-Za-z\d+/]{43}=?$/.test(each))) {
    throw new JobDefinitionError(
      'sftpStore: a fingerprint is "SHA256:" and 43 characters, as `ssh-keygen -l` shows it.',
    );
  }
  for (const secret of [options.password, options.passphrase]) if (secret) keepHidden(secret);
  const loaded = once(async () => new (await import("./sftp/sftp-store.ts")).SftpStore(options, transfers));
  return {
    ...lazyStore(loaded),
    move: async (from, to) => (await loaded()).move(from, to),
    holdingFolder: async (path, stager) => (await loaded()).holdingFolder(path, stager),
  };
}

/** Web addresses, which can only be read, for a job's `stores`. */
export function httpsStore(options: HttpsOptions = {}): FileSource {
  const transfers = transfersOf("httpsStore", options, ["headers", "ca", "agent"]);
  return lazySource(once(async () => new (await import("./https-source.ts")).HttpsSource(options, transfers)));
}

function transfersOf(name: string, options: TransferOptions, own: readonly string[]): Transfers {
  checkKeys(options, [...own, "stallTimeout", "attempts"], name);
  return new Transfers(options);
}

function once<T>(load: () => Promise<T>): () => Promise<T> {
  let loading: Promise<T> | undefined;
  return () => (loading ??= load());
}

function lazySource(loaded: () => Promise<FileSource>): FileSource {
  return {
    stat: async (path) => (await loaded()).stat(path),
    list: async (pattern) => (await loaded()).list(pattern),
    open: async (path) => (await loaded()).open(path),
  };
}

function lazyStore(loaded: () => Promise<FileStore>): FileStore {
  return {
    ...lazySource(loaded),
    remove: async (paths) => (await loaded()).remove(paths),
    stage: async (path, blocks, options) => (await loaded()).stage(path, blocks, options),
    publish: async (path, seal, options) => (await loaded()).publish(path, seal, options),
    discard: async (path, stager) => (await loaded()).discard(path, stager),
  };
}
