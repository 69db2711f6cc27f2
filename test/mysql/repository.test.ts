import { job, JobLauncher, openRepository, repositorySchema, tasklet } from "batchwright";
import { expect, onTestFinished, test } from "vitest";
import { testBatch } from "../support/batch.ts";
import { describeMysql, testDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";

const simple = (name: string) => job(name, { steps: [tasklet("nothing", () => undefined)] });

const STATEMENTS = repositorySchema("mysql").split(";\n").filter(Boolean);

describeMysql("the repository on MySQL", () => {
  test("tells names apart by letter case, accents and trailing spaces", async () => {
    const { launcher, column } = await testBatch("mysql");
    const names = ["resume", "Resume", "résumé", "resume "];

    for (const name of names) await launcher.run(simple(name));

    expect(await column("select job_name from batch_job_instance order by job_instance_id")).toEqual(names);
  });

  test.each([1, 7, 15, STATEMENTS.length - 1])(
    "finishes tables whose making was cut short after %i statements",
    async (count) => {
      const { url, query, column } = await testDatabase("mysql");
      for (const statement of STATEMENTS.slice(0, count)) await query(statement);

      await using repository = await openRepository(url.replace("mysql:", "mariadb:"));

      expect((await new JobLauncher(repository).run(simple("j"))).status).toBe("COMPLETED");
      const indexes = "select distinct index_name from information_schema.statistics where table_schema = database()";
      expect(await column(`${indexes} and index_name like '%\\_BY\\_%'`)).toHaveLength(
        STATEMENTS.filter((statement) => statement.includes("CREATE INDEX")).length,
      );
    },
  );

  test("can be kept in another database than the URL's", async () => {
    const [home, other] = [await testDatabase("mysql"), await testDatabase("mysql")];
    const tablePrefix = `${new URL(other.url).pathname.slice(1)}.BATCH_`;
    const { username } = new URL(home.url);
    await other.query(`grant all on * to ${username}@'%', ${username}@localhost`);
    await using repository = await openRepository(home.url, { tablePrefix });

    await new JobLauncher(repository).run(simple("j"));

    expect([await home.column("show tables"), await other.column("select job_name from batch_job_instance")]).toEqual([
      [],
      ["j"],
    ]);
  });

  test("shows no secret of a URL's options, nor a password whose slash was not escaped", async () => {
    const { url } = await testDatabase("mysql");
    await using repository = await openRepository(`${url}?password2=s3cret`);
    expect(repository.location).toBe(url.replace(/:[^:/@]+@/, ":***@"));

    const refusal = await openRepository(`mysql://${new URL(url).host}/s3cret@host/shop`).catch(String);
    expect(refusal).toMatch(/%-escapes/);
    expect(refusal).not.toContain("s3cret");
  });

  test("tells an account without DDL rights what to ask for, then needs none, and never shows its password", async () => {
    const { url, query } = await testDatabase("mysql");
    const limited = new URL(url);
    const name = limited.pathname.slice(1);
    [limited.username, limited.password] = [`${name}_dml`, "s3cret"];
    const accounts = `${name}_dml@'%', ${name}_dml@localhost`;
    await query(`create user ${accounts.replace(",", " identified by 's3cret',")} identified by 's3cret'`);
    onTestFinished(() => query(`drop user ${accounts}`).then(() => undefined));
    await query(`grant select, insert, update, delete on ${name}.* to ${accounts}`);

    const refusal = await openRepository(limited.href).catch(String);
    expect(refusal).toMatch(/batchwright schema mysql/);
    expect(refusal).not.toContain("s3cret");

    const { stdout } = await testProject().cli("schema mysql");
    for (const statement of stdout.split(";\n").filter(Boolean)) await query(statement);
    await using repository = await openRepository(limited.href);
    expect((await new JobLauncher(repository).run(simple("j"))).status).toBe("COMPLETED");
  });
});
