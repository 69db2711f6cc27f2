// Asks the HTTP API for a page again and again, and prints the milliseconds that each took and the items that it had.
// Usage: ask-page.js URL TABLE_PREFIX PATH TIMES
import { openRepository } from "batchwright";
import { createHandler } from "batchwright/server";

const [url, tablePrefix, path, times] = process.argv.slice(2);
const repository = await openRepository(url, { tablePrefix, create: false });
const handler = createHandler({ repository, token: false });

async function ask() {
  const response = await handler(new Request(`http://localhost/api/${path}`));
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const page = await ask();
const start = performance.now();
for (let time = 0; time < Number(times); time++) await ask();
console.log((performance.now() - start) / Number(times), (page.items ?? page.failures).length);
await repository.close();
