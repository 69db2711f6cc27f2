import { readFile } from "node:fs/promises";
import { connect, type Socket } from "node:net";
import { homedir, userInfo } from "node:os";
import { join } from "node:path";
import { unescape } from "node:querystring";
import type * as Ssh from "ssh2";
import { BatchError } from "../../errors/errors.ts";
import { requireDriver } from "../../runtime/own-package.ts";
import { keepHidden } from "../../secrets/redact.ts";
import type { SftpOptions } from "../built-in.ts";
import type { RemotePath } from "../paths.ts";
import { Interruption, Stall, type Attempt } from "../remote/transfers.ts";
import { hostKeyCheck } from "./host-keys.ts";

const ssh = requireDriver("ssh2", "SFTP needs its client") as typeof Ssh;

export const { OPEN_MODE, STATUS_CODE } = ssh.utils.sftp;

/** For each type of host key, the algorithms that ask for it. */
const HOST_KEYS: Readonly<Record<string, Ssh.ServerHostKeyAlgorithm[]>> = {
  "ssh-ed25519": ["ssh-ed25519"],
  "ecdsa-sha2-nistp256": ["ecdsa-sha2-nistp256"],
  "ecdsa-sha2-nistp384": ["ecdsa-sha2-nistp384"],
  "ecdsa-sha2-nistp521": ["ecdsa-sha2-nistp521"],
  "ssh-rsa": ["rsa-sha2-512", "rsa-sha2-256", "ssh-rsa"],
};

/** A firewall may forget a silent connection, and the next request would then have to stall to find that out. */
const IDLE_TIMEOUT = 60_000;

export type Done<Result> = (error?: Error | null, result?: Result) => void;

export function hasStatus(error: unknown, status: number): boolean {
  return error instanceof Error && "code" in error && error.code === status;
}

/** One connection, which all requests to an account share. It never keeps the process alive. */
export class Session {
  isLost = false;
  readonly #ready: Promise<Ssh.SFTPWrapper>;
  #sftp: Ssh.SFTPWrapper | undefined;
  #socket: Socket | undefined;
  readonly #attempts = new Set<Attempt>();
  /** How to fail each request that is under way. */
  readonly #requests = new Set<(error: Error) => void>();

  constructor(account: RemotePath, options: SftpOptions) {
    this.#ready = this.#logIn(account, options).then((sftp) => (this.#sftp = sftp));
    this.#ready.catch(() => this.#lose());
  }

  /** Requests are answered in turn, so an attempt has stalled only if the whole connection has. That is then given up. */
  async join(attempt: Attempt): Promise<void> {
    this.#attempts.add(attempt);
    attempt.signal.addEventListener("abort", () => attempt.signal.reason instanceof Stall && this.#lose());
    await this.#ready;
    attempt.signal.throwIfAborted();
  }

  leave(attempt: Attempt): void {
    this.#attempts.delete(attempt);
  }

  call<Result = void>(request: (sftp: Ssh.SFTPWrapper, done: Done<Result>) => void): Promise<Result> {
    return new Promise((resolve, reject) => {
      if (this.isLost || !this.#sftp) throw lost();
      request(this.#sftp, (error, result) => {
        this.#requests.delete(reject);
        // An answer of the server's has a status.
        if (error) reject("code" in error && typeof error.code === "number" ? error : lost());
        else resolve(result as Result);
      });
      this.#requests.add(reject);
    });
  }

  /** Resolves to false if the server lacks one of OpenSSH's extensions, which ssh2 says by throwing at once. */
  extension(request: (sftp: Ssh.SFTPWrapper, done: Done<void>) => void): Promise<boolean> {
    return this.call<boolean>((sftp, done) => {
      try {
        request(sftp, (error) => done(hasStatus(error, STATUS_CODE.OP_UNSUPPORTED) ? null : error, !error));
      } catch {
        queueMicrotask(() => done(null, false));
      }
    });
  }

  #lose(): void {
    this.isLost = true;
    this.#socket?.destroy();
    for (const fail of this.#requests) fail(lost());
    this.#requests.clear();
  }

  /** A server has a key of each type, and shows one. If that is not the one that we know, the other types are asked for. */
  async #logIn(account: RemotePath, options: SftpOptions): Promise<Ssh.SFTPWrapper> {
    if (!URL.canParse(`sftp://${account.host}`))
      throw new Error("its host or port is not valid. In a user's name or a password, write a slash as %2F");
    const { hostname, port } = new URL(`sftp://${account.host}`);
    const address = { host: hostname.replace(/^\[|\]$/g, ""), port: Number(port || 22) };
    const check = await hostKeyCheck(address.host, address.port, options);
    const username = unescape(account.user) || userInfo().username;
    const authHandler = await methodsOf(username, unescape(account.password), options);
    const untried = new Map(Object.entries(HOST_KEYS));
    let first: BatchError | undefined;
    for (;;) {
      let [refusal, hasOthers]: [BatchError | undefined, boolean] = [undefined, false];
      const hostVerifier = (key: Buffer): boolean => {
        refusal = check(key);
        hasOthers = untried.delete(key.toString("latin1", 4, 4 + key.readUInt32BE())) && untried.size > 0;
        first = refusal?.code === "HOST_KEY_REVOKED" ? refusal : refusal && (first ?? refusal);
        return refusal === undefined;
      };
      const algorithms = { serverHostKey: [...untried.values()].flat(), ...options.algorithms };
      try {
        return await this.#connect(address, { username, authHandler, hostVerifier, algorithms, readyTimeout: 0 });
      } catch (error) {
        this.#socket?.destroy();
        if (!refusal && error instanceof Interruption) throw error;
        if (!hasOthers || !refusal || first?.code === "HOST_KEY_REVOKED") throw first ?? error;
      }
    }
  }

  #connect(address: { host: string; port: number }, config: Ssh.ConnectConfig): Promise<Ssh.SFTPWrapper> {
    return new Promise((resolve, reject) => {
      if (this.isLost) throw lost();
      const sock = (this.#socket = connect({ ...address, noDelay: true }).unref());
      const client = new ssh.Client();
      const fail = (error: Error): void => {
        if (this.#sftp && this.#socket === sock) this.#lose();
        reject(error);
      };
      client.on("error", (error) => {
        // ssh2 goes on to the next way of logging in.
        if (error.level === "agent") return;
        if (error.level === "client-authentication")
          fail(new Error(`the server accepts no key or password that was given for the user ${config.username}`));
        else fail("code" in error || /no matching/.test(error.message) ? error : new Interruption(error.message));
      });
      client.on("close", () => fail(lost()));
      client.on("ready", () =>
        client.sftp((error, sftp) => {
          if (error) return fail("reason" in error || /subsystem/.test(error.message) ? error : lost());
          resolve(sftp.on("error", fail).on("close", () => fail(lost())));
        }),
      );
      sock.on("error", fail).setTimeout(IDLE_TIMEOUT, () => this.#attempts.size === 0 && this.#lose());
      client.connect({ ...config, sock });
      sock.on("data", () => this.#attempts.forEach((attempt) => attempt.heard()));
    });
  }
}

function lost(): Interruption {
  return new Interruption("the connection was lost");
}

/** The ways to log in, in the order in which they are tried. */
async function methodsOf(username: string, inUrl: string, options: SftpOptions): Promise<Ssh.AnyAuthMethod[]> {
  const { privateKey, passphrase, password = inUrl } = options;
  if (inUrl) keepHidden(inUrl);
  const isGiven = privateKey !== undefined || options.agent !== undefined || password !== "";
  const agent = isGiven ? options.agent : process.env.SSH_AUTH_SOCK;
  const methods: Ssh.AnyAuthMethod[] = agent ? [{ type: "agent", username, agent }] : [];
  const usual = isGiven ? [] : ["id_ed25519", "id_ecdsa", "id_rsa"].map((name) => join(homedir(), ".ssh", name));
  const texts = await Promise.all(usual.map((path) => readFile(path).catch(() => undefined)));
  for (const text of privateKey === undefined ? texts : [Buffer.from(privateKey)]) {
    const key = text && ssh.utils.parseKey(text, passphrase);
    if (key && !(key instanceof Error)) methods.push({ type: "publickey", username, key: text, passphrase });
    else if (privateKey !== undefined)
      throw new Error(
        "`privateKey` must be the text of a key in OpenSSH's or PEM's form, with its `passphrase` if it has one",
      );
  }
  if (password === "") return methods;
  // Many servers ask for the password as a question.
  const prompt: Ssh.KeyboardInteractiveAuthMethod["prompt"] = (_name, _help, _language, questions, answer) =>
    answer(questions.map(({ echo }) => (echo ? "" : password)));
  return [...methods, { type: "password", username, password }, { type: "keyboard-interactive", username, prompt }];
}
