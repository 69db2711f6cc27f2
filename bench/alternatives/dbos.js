// A DBOS workflow with a step for each chunk. Usage: dbos.js FILE URL
import { DBOS } from "@dbos-inc/dbos-sdk";
import pg from "pg";
import { chunksOf, load } from "./orders.js";

const [file, connectionString] = process.argv.slice(2);
const pool = new pg.Pool({ connectionString });

// All I/O is inside steps. A step's result is stored, so it is a flag and not the rows. A step may run twice.
const loadFile = DBOS.registerWorkflow(
  async (path) => {
    const chunks = chunksOf(path);
    let taken = 0;
    const loadChunk = async (number) => {
      let next;
      // A recovered workflow passes over the chunks of its finished steps.
      for (; taken <= number; taken++) next = await chunks.next();
      if (!next.done) await load(pool, next.value, { idempotent: true });
      return !next.done;
    };
    for (let number = 0; await DBOS.runStep(() => loadChunk(number), { name: "loadChunk" }); number++);
  },
  { name: "loadFile" },
);

const { rows } = await pool.query("select current_schema()");
DBOS.setConfig({
  name: "orders",
  systemDatabaseUrl: connectionString,
  systemDatabaseSchemaName: rows[0].current_schema,
});
await DBOS.launch();
await loadFile(file);
await DBOS.shutdown();
await pool.end();
