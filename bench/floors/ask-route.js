// Serves the API on loopback, and asks it for one route again and again. With `bare`, a plain server repeats the first
// answer. Usage: ask-route.js api|bare URL METHOD PATH TIMES [BODY]
import { once } from "node:events";
import { createServer, request } from "node:http";
import { buffer } from "node:stream/consumers";
import { getRequestListener } from "@hono/node-server";
import { openRepository } from "batchwright";
import { createHandler } from "batchwright/server";
import { here } from "../bench.js";
import { loadJob } from "../load-job.js";

const [mode, url, method, path, times, body = "{}"] = process.argv.slice(2);
const repository = await openRepository(url, { create: false });
const jobs = await Promise.all(["troubled", "empty-tasklet"].map((name) => loadJob(here(`jobs/${name}.ts`))));
let answer = getRequestListener(createHandler({ repository, jobs, token: false }));
const server = createServer((incoming, outgoing) => void answer(incoming, outgoing));
await once(server.listen(0, "127.0.0.1"), "listening");

async function ask() {
  const headers = { "content-type": "application/json" };
  const asked = request({ host: "127.0.0.1", port: server.address().port, method, path, headers });
  const [response] = await once(asked.end(method === "POST" ? body : undefined), "response");
  const bytes = await buffer(response);
  if (response.statusCode >= 300) throw new Error(String(bytes));
  return bytes;
}

const first = await ask();
if (mode === "bare") answer = (_incoming, outgoing) => outgoing.end(first);
for (let time = 1; time < Number(times); time++) await ask();
server.close();
await repository.close();
