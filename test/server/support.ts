import type { Job } from "batchwright";
import { createHandler, type HandlerOptions } from "batchwright/server";
import { expect, vi } from "vitest";
import { z } from "zod";
import { testBatch } from "../support/batch.ts";
import type { Dialect } from "../support/databases.ts";
import type { ProcessOptions, testProject } from "../support/processes.ts";

export const TOKEN = "a-token-that-is-long-enough";

type Send = (path: string, init?: RequestInit) => Promise<Response>;

/** A client that holds every answer to the server's own OpenAPI description: its status, its type and its shape. */
export async function client(send: Send, headers: Record<string, string> = {}) {
  const description = JSON.parse(await (await send("/api/openapi.json", { headers })).text());
  const schemas = new Map<object, z.ZodType>();
  const toZod = (schema: object) => {
    const text = JSON.stringify({ ...schema, $defs: description.components.schemas });
    if (!schemas.has(schema))
      schemas.set(schema, z.fromJSONSchema(JSON.parse(text.replaceAll("components/schemas", "$defs"))));
    return schemas.get(schema)!;
  };
  /** The operations that have answered with success. */
  const answered = new Set<string>();

  const call = async (method: string, target: string, init: RequestInit = {}) => {
    const response = await send(target, { method, ...init, headers: { ...headers, ...(init.headers as object) } });
    const path = target.replace(/\?.*/s, "").replace(/(?<=executions\/)[^/]+/, "{id}");
    const operation = description.paths[path][method.toLowerCase()];
    const type = response.headers.get("content-type")?.split(";")[0] ?? "";
    const text = await response.text();
    const content = operation.responses[response.status]?.content[type];
    expect(content, `${method} ${path} is described as answering ${response.status} ${type}: ${text}`).toBeDefined();
    const body = type === "application/json" ? JSON.parse(text) : text;
    toZod(content.schema).parse(body);
    if (response.ok) answered.add(operation.operationId);
    return { status: response.status, headers: response.headers, body, text };
  };
  const get = async (target: string) => {
    const { status, body, text } = await call("GET", target);
    expect(status, text).toBe(200);
    return body;
  };
  const post = (target: string, body: unknown = {}) =>
    call("POST", target, { body: JSON.stringify(body), headers: { "content-type": "application/json" } });
  /** Resolves to the execution once it is as expected. */
  const until = (id: number, expected: object) =>
    vi.waitFor(
      async () => {
        const execution = await get(`/api/executions/${id}`);
        expect(execution).toMatchObject(expected);
        return execution;
      },
      { timeout: 30_000, interval: 50 },
    );
  const ids = async (query: string) =>
    (await get(`/api/executions?${query}`)).items.map(({ id }: { id: number }) => id);
  return { description, answered, send, call, get, post, until, ids };
}

/** A repository, and a handler on it in this process. */
export async function testHandler(dialect: Dialect, options: Partial<HandlerOptions> & { jobs?: Job[] } = {}) {
  const batch = await testBatch(dialect);
  const handler = createHandler({ repository: batch.repository, token: false, ...options });
  const send: Send = (path, init) => handler(new Request(`http://localhost${path}`, init));
  const api = await client(send, options.token ? { authorization: `Bearer ${options.token}` } : {});
  return { ...batch, handler, api };
}

/** `batchwright serve` on a free port. */
export async function testServer(project: ReturnType<typeof testProject>, args: string, options: ProcessOptions = {}) {
  const server = project.start(`serve --port 0 ${args}`.trim(), options);
  const [origin] = await server.printed(/http:\/\/127\.0\.0\.1:\d+/);
  const token = options.env?.BATCHWRIGHT_TOKEN;
  const api = await client(
    (path, init) => fetch(origin + path, init),
    token ? { authorization: `Bearer ${token}` } : {},
  );
  const launch = async (job: string, parameters = {}) => {
    const { status, body, text } = await api.post("/api/executions", { job, parameters });
    expect(status, text).toBe(202);
    const { id, owner } = await api.get(`/api/executions/${body.executionId}`);
    return { id: id as number, pid: owner?.pid as number };
  };
  return { ...server, origin, api, launch };
}
