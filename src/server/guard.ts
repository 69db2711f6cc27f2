import { createHash, timingSafeEqual } from "node:crypto";
import { isIP } from "node:net";
import { BatchError } from "../errors/errors.ts";

const SHORTEST_TOKEN = 16;

/** Decides whose requests are answered. */
export class Guard {
  readonly #digest: Buffer | undefined;
  readonly #hosts: readonly URL[];

  constructor(token: string | false, allowedHosts: readonly string[]) {
    if (token !== false && (typeof token !== "string" || token.length < SHORTEST_TOKEN || !/^[!-~]+$/.test(token))) {
      throw new BatchError(
        "INVALID_USAGE",
        `The server needs a token of at least ${SHORTEST_TOKEN} ASCII characters without spaces. Make one with: openssl rand -hex 32`,
      );
    }
    this.#digest = token === false ? undefined : digestOf(token);
    this.#hosts = allowedHosts.map((host) => {
      const url = parseHost(host);
      if (url) return url;
      throw new BatchError("INVALID_USAGE", `An allowed host is a name, perhaps with a port, and "${host}" is not.`);
    });
  }

  /**
   * Refuses a request that a foreign page has made a browser send: by its Origin or, after DNS rebinding, by its Host.
   * Rebinding needs a name, so a bare IP address is accepted as the Host where a token is required.
   */
  checkSource(request: Request): void {
    const given = request.headers.get("host") ?? new URL(request.url).host;
    const name = parseHost(given)?.hostname ?? "";
    const isAddress = this.#digest !== undefined && isIP(withoutBrackets(name)) !== 0;
    if (!isLoopback(name) && !isAddress && !this.#hosts.some(({ hostname }) => hostname === name)) {
      throw new BatchError("FOREIGN_HOST", `"${given}" is not among this server's allowed hosts.`);
    }
    const origin = request.headers.get("origin");
    if (origin === null) return;
    const { protocol, host } = URL.parse(origin) ?? {};
    const own = [given, ...this.#hosts.map((each) => each.host)];
    if (!host || !own.some((each) => parseHost(each, protocol)?.host === host)) {
      throw new BatchError("FOREIGN_ORIGIN", `A page from ${origin} may not call this server.`);
    }
  }

  checkToken(request: Request): void {
    if (this.#digest === undefined) return;
    const given = /^bearer +(\S+)$/i.exec(request.headers.get("authorization") ?? "")?.[1];
    if (given === undefined) throw new BatchError("UNAUTHORIZED", "Send the token, as in: Authorization: Bearer TOKEN");
    // Digests have one length, so the time that this takes tells nothing of the token, not even how long it is.
    if (!timingSafeEqual(digestOf(given), this.#digest)) throw new BatchError("UNAUTHORIZED", "The token is wrong.");
  }
}

/** Whether a name or address can only mean this machine. */
export function isLoopback(host: string): boolean {
  const bare = withoutBrackets(host);
  return bare === "localhost" || bare === "::1" || (isIP(bare) === 4 && bare.startsWith("127."));
}

function withoutBrackets(host: string): string {
  return host.replace(/^\[(.*)\]$/, "$1");
}

function parseHost(host: string, protocol = "http:"): URL | null {
  return /^[^\s/\\@?#*]+$/.test(host) ? URL.parse(`${protocol}//${host}`) : null;
}

function digestOf(token: string): Buffer {
  return createHash("sha256").update(token).digest();
}
