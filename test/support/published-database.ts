import pg from "pg";

/**
 * Under a publication, rows can be updated or deleted only in a table that has a replica identity. This gives one to
 * the tests' own tables that have no primary key, as their owner would, and leaves Batchwright's as they were made.
 */
const PUBLISH = `
  create function identify_rows() returns event_trigger language plpgsql security definer as $$
  declare keyless regclass;
  begin
    for keyless in
      select distinct c.oid from pg_event_trigger_ddl_commands() made join pg_class c on c.oid = made.objid
      where made.object_type = 'table' and c.relkind = 'r' and c.relpersistence = 'p'
        and c.relname not like 'batch\\_%' and made.schema_name <> 'batchwright_queue'
        and not exists (select from pg_index where indrelid = c.oid and indisprimary and indimmediate)
    loop
      execute format('alter table %s replica identity full', keyless);
    end loop;
  end $$;
  create event trigger identify_rows on ddl_command_end when tag in ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO')
    execute function identify_rows();
  create publication everything for all tables`;

/** Has the PostgreSQL suites run in a database that publishes all its tables. It is made once, beside the given one. */
export async function usePublishedDatabase() {
  const given = process.env.BATCHWRIGHT_TEST_POSTGRES;
  if (!given) return;
  const name = "batchwright_published";
  const url = new URL(given);
  url.pathname = name;
  const [admin, published] = [new pg.Client(given), new pg.Client(url.href)];
  try {
    await admin.connect();
    await admin.query("select pg_advisory_lock(hashtext($1))", [name]);
    const { rowCount } = await admin.query("select from pg_database where datname = $1", [name]);
    if (rowCount === 0) await admin.query(`create database ${name}`);
    await published.connect();
    if ((await published.query("select from pg_publication")).rowCount === 0) await published.query(PUBLISH);
  } finally {
    await Promise.all([admin.end(), published.end()]);
  }
  process.env.BATCHWRIGHT_TEST_POSTGRES = url.href;
}
