import { expect, it } from "vitest";
import { testProject } from "../support/processes.ts";
import { inBrowser, open, seriousFindings, serve, shows } from "./browser.ts";

const JOB = `
  import { job, step } from "batchwright";
  import { csvReader, field } from "batchwright/files";
  export default job("load-files", {
    inbox: { files: "in/*.csv", param: "file", ready: { marker: ".done" } },
    steps: ({ file }) => [step("load").read(csvReader(file, { fields: { n: field.integer() } })).write(() => {})],
  });`;

inBrowser("the dashboard's inboxes", () => {
  it("show what a server has loaded, what has failed, and what waits and why", async () => {
    const files = { "in/1.csv": "n\nx\n", "in/2.csv": "n\n1\n", "in/3.csv": "n\n1\n", "in/<b>4.csv": "n\n4\n" };
    const project = testProject({ "job.js": JOB, ...files });
    for (const n of [1, 2, 3]) project.write(`in/${n}.csv.done`, "");
    const { page, troubles } = await open((await serve(project, ["job.js", "--poll-every", "200ms"])).url);
    const row = (name: string) => page.getByRole("row").filter({ has: page.getByText(name, { exact: true }) });

    await page.getByRole("link", { name: "Inboxes" }).click();
    await shows(row("3.csv"), /Duplicate.*has the content of .*2\.csv/s);
    await shows(row("1.csv"), /Failed.*Restart it or abandon it/s);
    await shows(row("2.csv"), "Loaded");
    await shows(row("<b>4.csv"), /Waiting.*It has no marker/s);
    expect(await seriousFindings(page)).toEqual([]);

    await page.getByRole("button", { name: "Unfinished" }).click();
    await shows(page.getByRole("main"), "2 files");
    await row("1.csv").getByRole("link", { name: "#1" }).click();
    await shows(page.getByRole("heading", { level: 1 }), "load-files #1");
    expect(troubles).toEqual([]);
  });
});
