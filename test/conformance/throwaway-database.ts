import { randomUUID } from "node:crypto";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import Sqlite from "better-sqlite3";

export interface ThrowawayDatabase {
  readonly url: string;
  /** Runs SQL behind Batchwright's back. */
  execute(text: string): unknown;
  remove(): Promise<void>;
}

/** A new schema on the server or, without one, a new SQLite file. */
export async function throwawayDatabase(server: string | undefined): Promise<ThrowawayDatabase> {
  if (server === undefined) {
    const directory = await mkdtemp(join(tmpdir(), "batchwright-conformance-"));
    const file = new Sqlite(join(directory, "batch.db"));
    const remove = () => (file.close(), rm(directory, { recursive: true }));
    return { url: `sqlite:${file.name}`, execute: (text) => file.exec(text), remove };
  }
  const schema = `conformance_${randomUUID().replaceAll("-", "")}`;
  if (!server.startsWith("postgres")) {
    const connection = await (await import("mysql2/promise")).createConnection(server);
    const remove = () => connection.query(`drop database if exists ${schema}`).then(() => connection.end());
    await connection
      .query(`create database ${schema}`)
      .catch((error: unknown) => remove().then(() => Promise.reject(error)));
    await connection.query(`use ${schema}`);
    return { url: new URL(`/${schema}`, server).href, execute: (text) => connection.query(text), remove };
  }
  const { Client } = await import("pg");
  const url = new URL(server);
  url.searchParams.set("options", `-csearch_path=${schema}`);
  const client = new Client(url.href);
  await client.connect();
  const remove = () => client.query(`drop schema if exists ${schema} cascade`).then(() => client.end());
  await client.query(`create schema ${schema}`).catch((error: unknown) => remove().then(() => Promise.reject(error)));
  return { url: url.href, execute: (text) => client.query(text), remove };
}
