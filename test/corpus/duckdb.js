let connection;

/** Runs a statement in DuckDB, which is given no way to fetch an extension. */
export async function query(sql, ...values) {
  const { DuckDBInstance } = await import("@duckdb/node-api");
  connection ??= await (await DuckDBInstance.create(":memory:", { autoinstall_known_extensions: "false" })).connect();
  return connection.runAndReadAll(sql, values);
}
