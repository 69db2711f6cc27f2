import { expect, it } from "vitest";
import { testProject } from "../support/processes.ts";
import { inBrowser, open, serve, seriousFindings, shows } from "./browser.ts";

const JOB = `
  import { job, step, tasklet, ValidationError } from "batchwright";
  import { tableReader, watermark } from "batchwright/sql";
  export default job("sync", {
    alerts: { to: [{ webhook: "NOT_SET" }], rejects: 0 },
    steps: [
      tasklet("fill", ({ tx }) => tx.sql\`create table orders (id integer primary key autoincrement); insert into orders values (4711)\`),
      step("copy", { skip: { limit: 1 } })
        .read(tableReader("orders", { since: watermark("id") }))
        .write(() => { throw new ValidationError("It is bad."); }),
    ],
  });`;

inBrowser("the dashboard", () => {
  it("shows an alert that waits and why, and a job's watermark", async () => {
    const project = testProject({ "job.js": JOB });
    expect(await project.cli("run job.js")).toMatchObject({ code: 0 });
    const { page, troubles, visit } = await open((await serve(project, ["job.js"])).url);

    await page.getByRole("link", { name: "Alerts" }).click();
    await shows(page.getByRole("table", { name: "Alerts" }), /sync.*Waiting.*more rejects.*Set NOT_SET to a URL/s);
    expect(await seriousFindings(page)).toEqual([]);
    await visit("jobs/sync");
    await shows(page.getByRole("table", { name: "Watermarks" }), /copy.*orders\.id.*4711.*#1/s);
    expect(troubles).toEqual([]);
  });
});
