// Writes a query's rows as CSV, with DuckDB's default settings. Usage: duckdb.js QUERY FILE
import { DuckDBInstance } from "@duckdb/node-api";

const [query, file] = process.argv.slice(2);
const connection = await (await DuckDBInstance.create()).connect();
await connection.run(`copy (${query}) to '${file}' (header)`);
