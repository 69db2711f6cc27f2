import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { serve } from "@hono/node-server";
import { job, tasklet } from "batchwright";
import { createHandler } from "batchwright/server";
import { Hono } from "hono";
import { expect, onTestFinished, test } from "vitest";
import { failureOf, testBatch } from "../support/batch.ts";
import { client, testHandler, TOKEN } from "./support.ts";

const JSON_TYPE = { "content-type": "application/json" };
const failing = job("failing", {
  undoable: "1d",
  steps: [tasklet("fail", () => Promise.reject(new Error("No.")), { undo: "none" })],
});

/** Each operation of the description, as a request without credentials. */
function operations({ description, send }: Awaited<ReturnType<typeof client>>) {
  return Object.entries<object>(description.paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => ({
      name: `${method} ${path}`,
      ask: async (headers: object) =>
        (
          await send(path.replace("{id}", "1").replace("/days", "/days?job=failing"), {
            method,
            headers: { ...JSON_TYPE, ...headers },
          })
        ).status,
    })),
  );
}

test("every operation but the health check refuses a missing or wrong token, and does nothing", async () => {
  const { api, launcher } = await testHandler("sqlite", { token: TOKEN });
  await failureOf(launcher.run(failing));
  const wrong = ["", "Bearer ", `Bearer ${TOKEN}x`, `Bearer ${TOKEN.slice(0, -1)}`, `Basic ${TOKEN}`, TOKEN];
  for (const { name, ask } of operations(api)) {
    for (const headers of [{}, ...wrong.map((authorization) => ({ authorization }))]) {
      expect(await ask(headers), name).toBe(name === "get /health" ? 200 : 401);
    }
  }
  expect((await api.send(`/api/openapi.json?token=${TOKEN}`)).status).toBe(401);
  expect(await api.get("/api/executions/1")).toMatchObject({ status: "FAILED" });
});

test.each([false, TOKEN] as const)("every operation refuses a foreign Host or Origin, with token %s", async (token) => {
  const { api } = await testHandler("sqlite", { token, allowedHosts: ["batch.example"] });
  const foreign = [
    ...["other.example", "localhost.other.example", "127.0.0.1.other.example", "other.example@localhost", ""].map(
      (host) => ({ host }),
    ),
    ...["https://other.example", "http://localhost:8080", "https://batch.example:8443", "null"].map((origin) => ({
      origin,
    })),
    { host: "other.example", origin: "http://other.example" },
  ];
  for (const headers of foreign) {
    for (const { name, ask } of operations(api)) {
      expect(await ask({ authorization: `Bearer ${TOKEN}`, ...headers }), `${name} ${JSON.stringify(headers)}`).toBe(
        403,
      );
    }
    expect((await api.send("/", { headers })).status).toBe(403);
  }

  const statusWith = async (headers: Record<string, string>) =>
    (await api.call("GET", "/api/info", { headers })).status;
  expect(await statusWith({ host: "[::1]:4680", origin: "http://[::1]:4680" })).toBe(200);
  expect(await statusWith({ host: "Batch.Example:443", origin: "https://batch.example" })).toBe(200);
  expect(await statusWith({ host: "127.0.0.1:4680", origin: "https://batch.example" })).toBe(200);
  expect(await statusWith({ host: "192.0.2.7:4680" })).toBe(token ? 200 : 403);
});

test("a read-only server changes nothing and offers no action", async () => {
  const { api, launcher } = await testHandler("sqlite", {
    readOnly: true,
    jobs: [{ ...failing, module: import.meta.url }],
  });
  await failureOf(launcher.run(failing));
  for (const { name, ask } of operations(api)) expect(await ask({}), name).toBe(name.startsWith("post") ? 403 : 200);
  expect(await api.get("/api/executions")).toMatchObject({ items: [{ status: "FAILED", actions: [] }] });
});

test.each([
  ["a form", "job=failing", { "content-type": "application/x-www-form-urlencoded" }, 415, "Content-Type"],
  ["broken JSON", '{"password": hunter2', JSON_TYPE, 400, "The body is not valid JSON."],
  ["a module's path", '{"job":"failing","module":"/x.js"}', JSON_TYPE, 400, "and no more"],
  ["a list", "[]", JSON_TYPE, 400, "A launch is"],
  ["an inexact id", '{"job":"failing","parameters":{"id":9007199254740993}}', JSON_TYPE, 400, "as a string"],
  [
    "deep nesting",
    `{"job":"failing","parameters":{"a":${"[".repeat(9000)}${"]".repeat(9000)}}}`,
    JSON_TYPE,
    400,
    "nested",
  ],
  ["a NUL", '{"job":"failing","parameters":{"a":"\\u0000"}}', JSON_TYPE, 400, "NUL"],
  ["a huge body", JSON.stringify({ job: "x".repeat(70_000) }), JSON_TYPE, 413, "64 KiB"],
])("a launch with %s is refused", async (_what, body, headers, status, reason) => {
  const { api } = await testHandler("sqlite", { jobs: [{ ...failing, module: import.meta.url }] });
  const error = { message: expect.stringContaining(reason) };
  expect(await api.call("POST", "/api/executions", { body, headers })).toMatchObject({ status, body: { error } });
});

test("a handler must be told about its token, and where its jobs are", async () => {
  const { repository } = await testBatch("sqlite");
  expect(() => createHandler({ repository } as never)).toThrow("needs a token");
  expect(() => createHandler({ repository, token: false, jobs: [failing] })).toThrow("import.meta.url");
});

test("mounted in another server, it serves the page and the API under its base path alone", async () => {
  const { repository } = await testBatch("sqlite");
  const handler = createHandler({ repository, token: false, basePath: "/ops/batch/" });
  const app = new Hono().all("/ops/*", (c) => handler(c.req.raw));
  const server = serve({ fetch: app.fetch, hostname: "127.0.0.1", port: 0 });
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const base = `http://127.0.0.1:${(server.address() as AddressInfo).port}/ops/batch`;
  const api = await client((path, init) => fetch(base + path, init));

  const page = await fetch(base);
  expect(page.url).toBe(`${base}/index.html`);
  expect(page.headers.get("content-security-policy")).toMatch(
    /default-src 'none'; script-src 'self';.*frame-ancestors 'none'/,
  );
  const script = await fetch(new URL(/src="([^"]+)"/.exec(await page.text())?.[1] ?? "", page.url));
  expect(script.headers.get("content-type")).toContain("javascript");
  expect((await fetch(script.url, { headers: { "if-none-match": script.headers.get("etag") ?? "" } })).status).toBe(
    304,
  );
  expect(api.description.servers).toEqual([{ url: "/ops/batch" }]);
  expect(await api.get("/health")).toEqual({ status: "up" });

  for (const path of ["x/health", "/..%2Findex.js", "/../api/info", "/api/nothing"]) {
    expect(await (await fetch(base + path)).json(), path).toMatchObject({ error: { code: "NOT_FOUND" } });
  }
  expect((await fetch(`${base}/api/executions/1/stop`)).headers.get("allow")).toBe("POST");
  const chunked = (text: string) =>
    ({ body: new Blob([text]).stream(), duplex: "half", headers: JSON_TYPE }) as RequestInit;
  expect(await api.call("POST", "/api/executions", chunked('{"job":"none"}'))).toMatchObject({ status: 404 });
  expect(await api.call("POST", "/api/executions", chunked(" ".repeat(70_000)))).toMatchObject({ status: 413 });
});
