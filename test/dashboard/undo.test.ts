import { expect, it } from "vitest";
import { testDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";
import { inBrowser, open, seriousFindings, serve, shows } from "./browser.ts";

const JOB = `
  import { job, step, tasklet } from "batchwright";
  import { csvReader, csvWriter } from "batchwright/files";
  import { tableWriter } from "batchwright/sql";
  export default job("fees", {
    undoable: "7d",
    steps: [
      step("load").read(csvReader("fees.csv")).write(tableWriter("fees", { mode: "upsert" })),
      step("copy").read(csvReader("fees.csv")).write(csvWriter("copy.csv")),
      tasklet("notify", () => {}, { undo: "none" }),
    ],
  });`;

inBrowser("the dashboard's undo", () => {
  it("shows what it would do and its conflicts, takes the rest back, and runs the job again", async () => {
    const { url, query, column } = await testDatabase("sqlite");
    await query("create table fees (code text primary key, cents integer)");
    await query("insert into fees values ('a', 1)");
    const project = testProject(
      { "job.js": JOB, "fees.csv": "code,cents\na,10\n<b>,20\nc,30\n" },
      { BATCHWRIGHT_DB: url },
    );
    await project.cli("run job.js");
    await query("update fees set cents = 21 where code = '<b>'");
    const fees = () => column("select cents from fees order by cents");
    const { page, troubles, visit } = await open((await serve(project, ["job.js"])).url);
    const [heading, status] = [page.getByRole("heading", { level: 1 }), page.getByRole("status", { name: "Status" })];

    await visit("executions/1");
    await page.getByRole("button", { name: "Undo fees #1" }).click();
    const dialog = page.getByRole("dialog");
    await shows(dialog.getByRole("list", { name: "Conflicts" }), /fees: code = <b> has been changed since/);
    await shows(dialog.getByRole("row", { name: /^fees/ }), /fees\s+1\s+1\s+0/);
    await shows(dialog, /Withdraw .*copy\.csv.*This cannot come back: Step "notify"/s);
    expect(await seriousFindings(page)).toEqual([]);
    expect(await fees()).toEqual([10, 21, 30]);

    await dialog.getByRole("button", { name: "Undo all but the conflicts" }).click();
    await shows(heading, "fees (undo) #2");
    await shows(status, "Completed");
    expect(await fees()).toEqual([1, 21]);

    await visit("executions/1");
    await shows(status, /undone/i);
    await page.getByRole("button", { name: "Redo fees #1" }).click();
    await shows(heading, "fees #3");
    await shows(status, "Completed");
    expect(await fees()).toEqual([10, 20, 30]);
    expect(troubles).toEqual([]);
  });
});
