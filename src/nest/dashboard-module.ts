import type { IncomingMessage, ServerResponse } from "node:http";
import { getRequestListener } from "@hono/node-server";
import {
  All,
  Controller,
  Inject,
  Req,
  Res,
  UseGuards,
  type CanActivate,
  type DynamicModule,
  type Type,
} from "@nestjs/common";
import { HttpAdapterHost } from "@nestjs/core";
import { BatchError } from "../errors/errors.ts";
import { JobHost, type DashboardOptions } from "../server/job-host.ts";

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
type Parsed = { readonly params: { readonly "*"?: string; readonly rest?: string[] }; readonly body?: unknown };

/** Holds an ordinary controller, so that the application's guards, middleware and global prefix apply to it. */
export function dashboardModule({ path, guards, decorators = [], ...options }: NestDashboardOptions): DynamicModule {
  // A global guard is no proof of anything: it may only limit the rate, or admit every customer.
  if (!guards?.length) {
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
  for (const decorate of [Controller(path), UseGuards(...guards), ...decorators]) decorate(BatchwrightDashboard);

  class BatchwrightDashboardModule {
    readonly #platform: HttpAdapterHost;

    constructor(platform: HttpAdapterHost) {
      this.#platform = platform;
    }

    /** Each platform spells a wildcard in its own way. Nest calls this when it has one, and before it reads the routes. */
    configure(): void {
      const routes = ["", this.#platform.httpAdapter.getType() === "fastify" ? "*" : "*rest"];
      All(routes)(prototype, "answer", Object.getOwnPropertyDescriptor(prototype, "answer") as PropertyDescriptor);
    }
  }

  Inject(HttpAdapterHost)(BatchwrightDashboardModule, undefined, 0);
  return { module: BatchwrightDashboardModule, controllers: [BatchwrightDashboard] };
}

/** The controller's path with whatever prefix or version the application has put before it. */
function basePathOf({ url = "" }: IncomingMessage, params: Parsed["params"]): string {
  const rest = segmentsOf(params["*"] ?? params.rest?.join("/") ?? "");
  const whole = segmentsOf(new URL(url, "http://localhost").pathname);
  return `/${whole.slice(0, whole.length - rest.length).join("/")}`;
}

function segmentsOf(path: string): string[] {
  return path.split("/").filter(Boolean);
}
