// Makes the transaction of a partition's heartbeat many times over. Usage: heartbeats.js URL COUNT
import pg from "pg";

const client = new pg.Client(process.argv[2]);
await client.connect();
const row = "plan_key = (select min(plan_key) from batch_step_partition) and partition_number = 1";
for (let n = 0; n < Number(process.argv[3]); n++) {
  await client.query(`begin; update batch_step_partition set beat = beat + 1 where ${row};
    select status from batch_step_partition where ${row}; commit`);
}
await client.end();
