// Usage: updates.js URL COUNT
import pg from "pg";

const client = new pg.Client(process.argv[2]);
await client.connect();
for (let n = 1; n <= Number(process.argv[3]); n++) {
  await client.query({ name: "move", text: "update counter set n = $1 where id = 1", values: [n] });
}
await client.end();
