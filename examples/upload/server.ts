import { createHash, randomUUID } from "node:crypto";
import { mkdir, open, readFile, rm, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { serve } from "@hono/node-server";
import { BatchError, openRepository } from "batchwright";
import { JobHost } from "batchwright/server";
import { Hono } from "hono";
import { getCookie, setCookie } from "hono/cookie";
import { HTTPException } from "hono/http-exception";
import { importContacts } from "./job.ts";

const MAX_BYTES = 100 * 1024 * 1024;
const uploads = resolve("in");
await mkdir(uploads, { recursive: true });

const repository = await openRepository(process.env.BATCHWRIGHT_DB ?? "sqlite:batchwright.db");
const host = new JobHost(repository, { jobs: [importContacts] });
await host.start();

const app = new Hono<{ Variables: { user: string } }>();

// Stands for your sign-in: each browser is a user. Parameters are stored and shown, so the cookie itself is not one.
app.use(async (c, next) => {
  const session = getCookie(c, "session") || randomUUID();
  setCookie(c, "session", session, { httpOnly: true, sameSite: "Strict" });
  c.set("user", createHash("sha256").update(session).digest("hex"));
  await next();
});

app.get("/", async (c) => c.html(await readFile(new URL("index.html", import.meta.url), "utf8")));

app.post("/imports", async (c) => {
  if (!(Number(c.req.header("content-length")) <= MAX_BYTES)) return c.text("The file may have 100 MB at most.", 413);
  const file = join(uploads, `${randomUUID()}.csv`);
  try {
    await save(file, c.req.raw.body ?? "");
  } catch (error) {
    await rm(file, { force: true });
    throw error;
  }
  const { executionId } = await host.launcher.start(importContacts, { owner: c.get("user"), file });
  return c.json({ id: executionId }, 202);
});

app.get("/imports/:id{[0-9]{1,9}}", async (c) => {
  const id = await ownImport(c.req.param("id"), c.get("user"));
  const { state, isOver, step, percent, rate, rejects, exitMessage } = await host.explorer.progress(id);
  const problem = isOver ? exitMessage.replaceAll(uploads, "") : "";
  return c.json({ state, isOver, percent: step === "load" ? percent : null, rate, rejects, problem });
});

app.get("/imports/:id{[0-9]{1,9}}/rejects.csv", async (c) =>
  host.rejectsCsv(await ownImport(c.req.param("id"), c.get("user")), { columns: ["line", "error", "raw"] }),
);

app.onError((error, c) => {
  if (error instanceof HTTPException) return error.getResponse();
  if (error instanceof BatchError && ["TOO_MANY_RUNNING", "SHUTTING_DOWN"].includes(error.code)) {
    return c.text("The server is busy. Upload the file again in a moment.", 503);
  }
  console.error(error);
  return c.text("Something has gone wrong on the server.", 500);
});

/** Anybody can guess an id, so another user's import looks like one that is not there. */
async function ownImport(id: string, user: string) {
  const execution = await host.explorer.execution(Number(id));
  if (execution?.parameters.owner !== user) throw new HTTPException(404, { message: "There is no such import." });
  return execution.id;
}

/** A resumed job reads its file again, so both the file and its name must outlast a power cut. */
async function save(file: string, body: AsyncIterable<Uint8Array> | string) {
  await writeFile(file, body, { flush: true });
  const directory = await open(uploads);
  await directory.sync().finally(() => directory.close());
}

const server = serve({ fetch: app.fetch, hostname: "127.0.0.1", port: Number(process.env.PORT ?? 3000) }, ({ port }) =>
  console.log(`Open http://127.0.0.1:${port}/`),
);

async function shutDown() {
  server.close();
  await host.stop();
  await repository.close();
  process.exit();
}
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => void shutDown());
