import { createHash, timingSafeEqual } from "node:crypto";
import { isIP } from "node:net";
import { Hono, type MiddlewareHandler } from "hono";
import { bodyLimit } from "hono/body-limit";
import { etag } from "hono/etag";
import { getMimeType } from "hono/utils/mime";
import { readSecrets, type Job } from "../definition/job.ts";
import { BatchError } from "../errors/errors.ts";
import { JobOperator } from "../operations/job-operator.ts";
import { createJobRunner, type JobRunner } from "../operations/job-runner.ts";
import { PrometheusMetrics } from "../operations/telemetry/prometheus.ts";
import { JobExplorer } from "../repository/history/job-explorer.ts";
import { openFailuresFinder } from "../repository/history/execution-search.ts";
import { storeOf, type JobRepository } from "../repository/job-repository.ts";
import { untilAborted } from "../runtime/awaitable.ts";
import { createLog, type LogEntry } from "../secrets/log.ts";
import { errorResponse, json, readId, readQuery } from "./http.ts";
import { SHOWN } from "./overview.ts";
import { describeApi, MOUNTED_ROUTES, OPENAPI_PATH, type Services } from "./routes.ts";

export interface HandlerOptions {
  readonly repository: JobRepository;
  /** The jobs that may be launched and restarted, each with its `module`, or a runner that has them. Default none. */
  readonly jobs?: readonly Job[] | JobRunner | undefined;
  /**
   * What callers must send as `Authorization: Bearer TOKEN`. A handler cannot see who can reach it, so there is no
   * default: give `false` only if your server listens on loopback alone, or checks callers by itself.
   */
  readonly token: string | false;
  /** The path under which it is mounted, such as `"/batch"`. */
  readonly basePath?: string | undefined;
  /** The names by which it is reached, besides `localhost`. */
  readonly allowedHosts?: readonly string[] | undefined;
  /** Refuses to launch, stop, restart and abandon. */
  readonly readOnly?: boolean | undefined;
  /** Told of each request that fails for a reason of the server's own. The default prints to standard error. */
  readonly log?: ((entry: LogEntry) => void) | undefined;
}

export type Handler = (request: Request) => Promise<Response>;

/** The dashboard and the JSON API as a fetch handler, for any server that speaks `Request` and `Response`. */
export function createHandler(options: HandlerOptions): Handler {
  const { repository, jobs = [], token, basePath = "", allowedHosts = [], readOnly = false } = options;
  const { log = ({ message }: LogEntry): void => console.error(`batchwright error: ${message}`) } = options;
  const services = {
    store: storeOf(repository),
    explorer: new JobExplorer(repository),
    operator: new JobOperator(repository),
    runner: "restart" in jobs ? jobs : createJobRunner(repository, jobs),
    metrics: new PrometheusMetrics(repository),
    // One more than are shown tells whether there are more.
    openFailures: openFailuresFinder(storeOf(repository), SHOWN.failures + 1),
    readOnly,
    log: createLog(log, {}),
  };
  // Once they have been read, secrets are hidden wherever they turn up.
  for (const job of services.runner.jobs.values()) readSecrets(job);
  const app = createApp(services, new Guard(token, allowedHosts), normalPath(basePath));
  return async (request) => app.fetch(request);
}

/** As it stands in a URL, without a slash at its end. */
function normalPath(basePath: string): string {
  if (!/^(\/[^/?#\\]+)*\/?$/.test(basePath)) {
    throw new BatchError("INVALID_USAGE", `A base path looks like "/batch", and "${basePath}" does not.`);
  }
  return new URL(basePath, "http://localhost").pathname.replace(/\/$/, "");
}

const MAX_BODY_BYTES = 64 * 1024;
const READ_TIMEOUT_MS = 10_000;

const HEADERS = {
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
  "referrer-policy": "same-origin",
  "x-content-type-options": "nosniff",
};

/** Stands for every path that is not under the base. */
const OUTSIDE = "/outside/the/base";

function createApp(services: Services, guard: Guard, basePath: string): Hono {
  const app = new Hono({
    getPath(request) {
      const { pathname } = new URL(request.url);
      return `${pathname}/`.startsWith(`${basePath}/`) ? pathname.slice(basePath.length) || "/" : OUTSIDE;
    },
  });
  const needsToken: MiddlewareHandler = (c, next) => {
    guard.checkToken(c.req.raw);
    return next();
  };

  app.use(async (c, next) => {
    await next();
    for (const [name, value] of Object.entries(HEADERS)) c.res.headers.set(name, value);
    if (!c.res.headers.has("cache-control")) c.res.headers.set("cache-control", "no-store");
  });
  app.use((c, next) => {
    guard.checkSource(c.req.raw);
    return next();
  });

  for (const route of MOUNTED_ROUTES) {
    const path = route.path.replace("{id}", ":id");
    if (!route.isOpen) app.on(route.method, path, needsToken);
    if (route.method === "POST") app.post(path, mayChange(services), limitBody);
    app.on(route.method, path, async (c) => {
      const id = path.includes(":id") ? readId(c.req.param("id")) : 0;
      const query = readQuery(route.query ?? {}, new URL(c.req.url).searchParams);
      const answering = route.answer(services, { request: c.req.raw, id, query });
      const answer = await (route.method === "GET" ? inTime(answering) : answering);
      return answer instanceof Response ? answer : json(answer, route.status);
    });
  }
  for (const { path } of MOUNTED_ROUTES) {
    const allow = MOUNTED_ROUTES.flatMap((route) => (route.path === path ? [route.method] : [])).join(", ");
    app.all(path.replace("{id}", ":id"), (c) =>
      errorResponse(new BatchError("METHOD_NOT_ALLOWED", `${path} takes ${allow}, not ${c.req.method}.`), { allow }),
    );
  }
  app.get(OPENAPI_PATH, needsToken, () => json(describeApi(basePath)));

  app.get("/:file?", etag(), async (c) => {
    // The page's links are relative, so it must be in the folder. A bare slash would not do: Next.js takes that off again.
    if (new URL(c.req.url).pathname === basePath) return c.redirect(`./${basePath.split("/").at(-1)}/index.html`);
    const file = await dashboardFile(c.req.path);
    file?.headers.set("cache-control", "no-cache");
    return file ?? c.notFound();
  });

  app.notFound(() =>
    errorResponse(new BatchError("NOT_FOUND", `There is no such route. See ${basePath}${OPENAPI_PATH}.`)),
  );
  app.onError((error, c) => {
    const response = errorResponse(error);
    if (response.status === 500)
      services.log.error(`${c.req.method} ${c.req.path} failed: ${error.stack ?? error.message}`);
    if (response.status === 401) response.headers.set("www-authenticate", "Bearer");
    return response;
  });
  return app;
}

function mayChange({ readOnly }: Services): MiddlewareHandler {
  return (c, next) => {
    if (readOnly) throw new BatchError("READ_ONLY", "This server is read-only.");
    // Against CSRF: a browser sends this type across origins only after a preflight, which is never approved.
    if (/^application\/json\s*(;|$)/i.test(c.req.header("content-type") ?? "")) return next();
    throw new BatchError("NOT_JSON", "A POST needs the header: Content-Type: application/json");
  };
}

const limitBody = bodyLimit({
  maxSize: MAX_BODY_BYTES,
  onError() {
    throw new BatchError("BODY_TOO_LARGE", `A request's body may have ${MAX_BODY_BYTES / 1024} KiB at most.`);
  },
});

/** Fails a read after {@link READ_TIMEOUT_MS}, where the repository by itself would wait out an outage for a minute. */
function inTime<T>(answering: Promise<T>): Promise<T> {
  const late = new AbortController();
  const timer = setTimeout(() => {
    late.abort(new BatchError("DATABASE_AWAY", `The repository has not answered within ${READ_TIMEOUT_MS / 1000} s.`));
  }, READ_TIMEOUT_MS);
  return untilAborted(answering, late.signal).finally(() => clearTimeout(timer));
}

async function dashboardFile(path: string): Promise<Response | undefined> {
  const name = path === "/" ? "/index.html" : path;
  const text = (await import("#dashboard")).files.get(name);
  if (text === undefined) return undefined;
  return new Response(text, { headers: { "content-type": getMimeType(name) ?? "application/octet-stream" } });
}

const SHORTEST_TOKEN = 16;

/** Decides whose requests are answered. */
class Guard {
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
