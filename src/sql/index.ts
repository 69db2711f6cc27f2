export { sql, type Row, type Rows, type Sql } from "../domain/sql.ts";
export { atLeastOnce } from "./at-least-once.ts";
export { database, type DatabaseOption } from "./database.ts";
export { tableReader, type TableReaderOptions } from "./table-reader.ts";
export { tableWriter } from "./table-writer.ts";
