import { expect, it } from "vitest";
import { testDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";
import { inBrowser, open, seriousFindings, serve, shows } from "./browser.ts";

const JOB = `
import { job, step, tasklet } from "batchwright";
import { csvReader, field } from "batchwright/files";
import { tableWriter } from "batchwright/sql";
export default job("payments", { steps: ({ day, file }) => [
  step("load", { skip: { limit: 9 } })
    .read(csvReader(file, { fields: { amount: field.integer(), card: field.text().sensitive() } }))
    .process((payment) => ({ ...payment, day }))
    .write(tableWriter("payments")),
  tasklet("total", () => {}),
] });`;

async function served(first: string) {
  const { url, query, column } = await testDatabase("sqlite");
  await query("create table payments (amount integer, card text, day text)");
  const good = "amount,card\n5,4000\n";
  const files = { "job.js": JOB, "2024-03-01.csv": first, "2024-03-02.csv": good, "2024-03-04.csv": good };
  const project = testProject(files, { BATCHWRIGHT_DB: url });
  await project.cli("run job.js day=2024-03-01 file=2024-03-01.csv");
  return { column, ...(await open((await serve(project, ["job.js"])).url)) };
}

inBrowser("second chances in the dashboard", () => {
  it("corrects a reject and replays it, and then shows it as resolved with the original", async () => {
    const { page, visit, column } = await served("amount,card\n1,4000\n<b>two</b>,4111-1111\n");
    const [row, dialog] = [page.getByRole("table", { name: "Rejected records" }), page.getByRole("dialog")];
    const replay = async (text: string) => {
      await page.getByRole("button", { name: "Correct and replay the reject of line 3" }).click();
      await dialog.getByRole("textbox", { name: "Record" }).fill(text);
      await dialog.getByRole("button", { name: "Replay", exact: true }).click();
      await shows(dialog, 'followed by step "total"');
      await dialog.getByRole("button", { name: "Replay anyway" }).click();
    };
    await visit("executions/1?tab=rejects");
    await replay("2x,***");
    await shows(row, /Rejected again #2 as corrected:\s+2x,\*\*\*/);
    // A reject shows its outcome from its chunk's commit on, and the next replay must wait for the end of this one.
    await expect.poll(() => column("select status from batch_job_execution")).toEqual(["COMPLETED", "COMPLETED"]);
    await replay("2,***");
    await shows(row, /<b>two<\/b>,\*\*\*\s+Resolved #3 as corrected:\s+2,\*\*\*/);

    expect(await column("select amount || ' ' || card from payments")).toEqual(["1 4000", "2 4111-1111"]);
    expect(await page.content()).not.toContain("4111-1111");
    expect(await row.getByRole("button").count()).toBe(0);
    expect(await seriousFindings(page)).toEqual([]);
  });

  it("shows a job's days with the gaps, and backfills them from the calendar", async () => {
    const { page, visit, column, troubles } = await served("amount,card\n1,4000\n");
    await visit("jobs/payments?until=2024-03");
    await page.getByRole("link", { name: "1 March 2024: complete", exact: true }).waitFor();
    await page.getByRole("button", { name: "29 February 2024: not due", exact: true }).waitFor();
    await page.getByRole("button", { name: "2 March 2024: missing", exact: true }).click();
    await page.getByLabel("Last day").fill("2024-03-04");
    expect(await page.getByLabel("Other parameters").inputValue()).toBe("file={day}.csv");
    await page.getByRole("button", { name: "Start the backfill" }).click();

    await page.getByRole("link", { name: "4 March 2024: complete", exact: true }).waitFor({ timeout: 120_000 });
    await page.getByRole("link", { name: "3 March 2024: failed", exact: true }).waitFor();
    expect(await column("select day from payments")).toEqual(["2024-03-01", "2024-03-02", "2024-03-04"]);
    expect(await seriousFindings(page)).toEqual([]);
    expect(troubles).toEqual([]);
  });
});
