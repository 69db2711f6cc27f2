// An application that launches a job on its own pool. Usage: orm.js URL SHAPE COUNT
import { iterableReader, job, JobLauncher, openRepository, step } from "batchwright";
import { transactional } from "batchwright/sql";
import { CHUNK_SIZE, openOrm, rowsUpTo } from "../orm-calls.js";

const [url, shape, count] = process.argv.slice(2);
const { pool, db, write } = await openOrm(url, shape, transactional);
const load = step("load", { chunkSize: CHUNK_SIZE })
  .read(iterableReader(() => rowsUpTo(Number(count))))
  .write((rows) => write(db, rows));
const repository = await openRepository(pool);
await new JobLauncher(repository).run(job("orm", { steps: [load] }), {}, { next: true });
await repository.close();
await pool.end();
