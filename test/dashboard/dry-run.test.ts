import { expect, it } from "vitest";
import { testDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";
import { inBrowser, open, seriousFindings, serve, shows } from "./browser.ts";

const JOB = `
  import { job, step } from "batchwright";
  import { csvReader, field, moveStep } from "batchwright/files";
  import { tableWriter } from "batchwright/sql";
  import { z } from "zod";
  const fields = { id: field.integer(), name: field.text(), iban: field.text({ sensitive: true }) };
  export default job("payees", {
    params: z.object({ file: z.string() }),
    dryRun: true,
    steps: ({ file }) => [
      step("load", { skip: { limit: 1 } }).read(csvReader(file, { fields })).write(tableWriter("payees", { mode: "upsert" })),
      moveStep("archive", { from: file, to: "archive/" }),
    ],
  });`;

inBrowser("a dry run from the launch form", () => {
  it("shows what would change and changes nothing, and the same form then launches the real run", async () => {
    const { url: db, query, column } = await testDatabase("sqlite");
    await query("create table payees (id integer primary key, name text, iban text)");
    await query("insert into payees values (1, 'Ann', 'OLD-SECRET')");
    const csv = "id,name,iban\n1,<b>Anne</b>,NEW-SECRET\ntwo,Bo,BAD-SECRET\n3,Cy,FAR-SECRET\n";
    const { url } = await serve(testProject({ "job.js": JOB, "payees.csv": csv }), ["job.js", "--db", db]);
    const { page, troubles, visit } = await open(url);
    const table = (name: string) => page.getByRole("table", { name });
    await visit("jobs/payees");
    await page.getByLabel("file").fill("payees.csv");
    await page.getByLabel("Limit of a dry run").fill("2");

    await page.getByLabel("Limit of a dry run").press("Enter");

    await shows(
      page.getByRole("region", { name: "Dry run" }),
      "Nothing was changed. Each step read at most 2 records.",
    );
    await shows(table("Steps and their counts"), /load\s+Completed\s+1\s+1\s+0\s+1/);
    await shows(table("Sample records of load"), '{"id":1,"name":"<b>Anne</b>","iban":"***"}');
    await shows(table("Sample rows of load"), /Update[^]*name "Ann" → "<b>Anne<\/b>"/);
    await shows(table("Rejects of load"), /3\s.*"two"/);
    await shows(table("Files that would change"), /Write\s+\S+archive\/payees\.csv[^]*Remove/);
    expect(await page.content()).not.toContain("SECRET");
    expect(await seriousFindings(page)).toEqual([]);
    expect([await column("select name from payees"), await column("select 1 from batch_job_instance")]).toEqual([
      ["Ann"],
      [],
    ]);

    await page.getByRole("button", { name: "Launch" }).click();
    await expect.poll(() => column("select status from batch_job_execution")).toEqual(["COMPLETED"]);
    expect(await column("select id from payees")).toEqual([1, 3]);
    expect(troubles).toEqual([]);

    await visit("jobs/payees");
    await page.getByRole("button", { name: "Dry run" }).click();
    await shows(page.locator(".form-refusal"), /complete/i);
  });
});
