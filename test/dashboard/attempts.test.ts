import { expect, it } from "vitest";
import { ATTEMPT_FILES } from "../server/attempt-project.ts";
import { testProject } from "../support/processes.ts";
import { inBrowser, open, seriousFindings, serve, shows } from "./browser.ts";

inBrowser("the dashboard, on attempts, nested jobs and locks", () => {
  it("shows each attempt as it was", async () => {
    const project = testProject(ATTEMPT_FILES);
    const run = (job: string) => project.cli(`run jobs.js --job ${job}`);
    const { page, troubles, visit } = await open((await serve(project, ["jobs.js", "--no-auto-resume"])).url);
    const main = page.getByRole("main");
    const flow = page.getByRole("region", { name: "Flow" });
    const node = (text: string) => flow.getByRole("listitem").filter({ hasText: new RegExp(`^${text}`) });
    const stands = (text: string, status: string) =>
      expect.poll(() => node(text).getAttribute("data-status")).toBe(status);
    const audit = async () => expect(await seriousFindings(page)).toEqual([]);

    // Executions 1, 2 and its nested 3, and 4.
    for (const job of ["guarded", "nightly", "bill"]) await run(job);
    const attention = page.getByRole("region", { name: "Needs attention" });
    const entry = (name: string) => attention.getByRole("listitem").filter({ hasText: name });
    await shows(entry("guarded"), /There is no rate[^]*numbers\.csv:9[^]*1007[^]*There is no pager/);
    await shows(entry("nightly"), /numbers\.csv:9[^]*In the nested job ledger #3/);
    expect(await entry("ledger").count()).toBe(1);
    await audit();
    await entry("nightly").getByRole("link", { name: "#3" }).click();
    await shows(main, "It is restarted or abandoned only with nightly #2");
    expect(await main.getByRole("button", { name: /Restart|Abandon/ }).count()).toBe(0);

    // Executions 5 to 7 end by the fail, by the stop and in full. 8 and 9 fail after the partitions.
    for (const mended of ["rate", "pager"]) project.write(mended, "");
    for (const job of ["guarded", "guarded", "guarded", "bill", "bill"]) await run(job);
    await visit("executions/7");
    await stands("end", "COMPLETED");
    for (const unlit of ["alert", "fail", "stop"]) await stands(unlit, "PENDING");
    const isCut = (box: { scrollWidth: number; clientWidth: number }) => box.scrollWidth > box.clientWidth;
    expect(await node("WOMBWOMBWO").locator(".name").evaluate(isCut)).toBe(false);
    await audit();

    await visit("executions/4");
    await shows(node("invoice"), "5 of 6 done");
    await stands("month end", "PENDING");
    await visit("executions/4?tab=partitions");
    await shows(page.getByRole("row", { name: /^shop 3/ }), /Failed[^]*There is no rate[^]*600/);
    expect(await page.locator("td:has(.partition-cause)").evaluate(isCut)).toBe(false);
    await audit();
    await page.getByRole("link", { name: "There is no rate" }).click();
    await shows(main, "1 of 6 partitions failed");

    await visit("executions/4?tab=log&step=invoice");
    await shows(page.getByRole("log"), /shop 3 Step ended as FAILED[^]*invoice Step ended as FAILED/);

    await visit("executions/8");
    await shows(page.getByRole("row", { name: /^invoice/ }), /Completed\s+400\s/);
    await visit("executions/9");
    await page.getByRole("link", { name: /^Partitions/ }).click();
    await shows(page.getByRole("row", { name: /^shop 3/ }), /Completed[^]*1,000[^]*#8/);

    // Executions 10 and 11.
    project.start("run jobs.js --job locking n=1");
    await visit("locks");
    await shows(main, "vault");
    project.start("run jobs.js --job locking n=2");
    await visit("");
    await shows(main, "It waits for the lock vault, held by locking #10.");
    await visit("executions/11");
    await shows(page.getByRole("status", { name: "Status" }), "Waits for a lock");
    await shows(main, "held by locking #10");
    await audit();

    const copying = project.start("run jobs.js --job elsewhere");
    await copying.printed(/started as execution 12/);
    await visit("executions/12");
    await shows(page.getByRole("row", { name: /^copy/ }), /Running\s+5\s/);
    await copying.end("SIGKILL");
    await shows(main, "The counts of copy may be too low");
    expect(troubles).toEqual([]);
  });
});
