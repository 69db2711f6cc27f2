import type { IncomingMessage, ServerResponse } from "node:http";
import { getRequestListener } from "@hono/node-server";
import { All, Controller, Inject, Req, Res, UseGuards, type CanActivate, type Type } from "@nestjs/common";
import { BatchError } from "../errors/errors.ts";
import { JobHost, type DashboardOptions } from "../server/job-host.ts";
import { MOUNTED_ROUTES } from "../server/routes.ts";

export interface NestDashboardOptions extends Omit<DashboardOptions, "basePath" | "token"> {
  /** The controller's path, such as `"admin/batch"`. */
  readonly path: string;
  /** Who may use it, after the application's global guards. Whoever may can run any job and read all that is stored. */
  readonly guards: readonly (CanActivate | Type<CanActivate>)[];
  /** More decorators for the controller, such as the roles that a guard looks for. */
  readonly decorators?: readonly ClassDecorator[] | undefined;
}

/** Express hands over Node's own objects, and Fastify wraps them. */
type Platform<Raw> = Raw | { readonly raw: Raw };
type Parsed = { readonly params: Readonly<Record<string, string>>; readonly body?: unknown };

/** Each platform spells a wildcard in its own way, so there is a route for each depth: "", ":_1", ":_1/:_2" and so on. */
const DEPTH = Math.max(...MOUNTED_ROUTES.map(({ path }) => path.split("/").length - 1));
const SEGMENTS = Array.from({ length: DEPTH }, (_, index) => `_${index + 1}`);
const ROUTES = ["", ...SEGMENTS.map((_, index) => `:${SEGMENTS.slice(0, index + 1).join("/:")}`)];

/** An ordinary controller, so that the application's guards, middleware and global prefix apply to it. */
export function dashboardController({ path, guards = [], decorators = [], ...options }: NestDashboardOptions): Type {
  // A global guard is no proof of anything: it may only limit the rate, or admit every customer.
  if (guards.length === 0) {
    throw new BatchError(
      "INVALID_USAGE",
      "Batchwright's dashboard has no guard of its own, and whoever reaches it can run any job. " +
        "Give it one, as in: dashboard: { path, guards: [AdminGuard] }",
    );
  }

  class BatchwrightDashboard {
    readonly #host: JobHost;
    #mounted: { basePath: string; listener: ReturnType<typeof getRequestListener> } | undefined;

    constructor(host: JobHost) {
      this.#host = host;
    }

    async answer(request: Platform<IncomingMessage> & Parsed, response: Platform<ServerResponse>): Promise<void> {
      const incoming = "raw" in request ? request.raw : request;
      // Nest has read the body to parse it, and the listener takes it from this property.
      if (request.body !== undefined) Object.assign(incoming, { rawBody: Buffer.from(JSON.stringify(request.body)) });
      const basePath = basePathOf(incoming, request.params);
      if (this.#mounted?.basePath !== basePath) {
        const handler = this.#host.dashboard({ ...options, basePath, token: false });
        this.#mounted = { basePath, listener: getRequestListener(handler, { overrideGlobalObjects: false }) };
      }
      await this.#mounted.listener(incoming, "raw" in response ? response.raw : response);
    }
  }

  const { prototype } = BatchwrightDashboard;
  Inject(JobHost)(BatchwrightDashboard, undefined, 0);
  Req()(prototype, "answer", 0);
  Res()(prototype, "answer", 1);
  All(ROUTES)(prototype, "answer", Object.getOwnPropertyDescriptor(prototype, "answer") as PropertyDescriptor);
  for (const decorate of [Controller(path), UseGuards(...guards), ...decorators]) decorate(BatchwrightDashboard);
  return BatchwrightDashboard;
}

/** The controller's path with whatever prefix or version the application has put before it. */
function basePathOf({ url = "" }: IncomingMessage, params: Parsed["params"]): string {
  const segments = new URL(url, "http://localhost").pathname.replace(/\/$/, "").split("/");
  // Fastify takes a final slash for one more parameter, which is empty.
  return segments.slice(0, segments.length - SEGMENTS.findLastIndex((name) => params[name]) - 1).join("/");
}
