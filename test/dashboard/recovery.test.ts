import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { inBrowser, open, seriousFindings, serve, shows } from "./browser.ts";
import { dashboardProject, IMPORT, markup } from "./jobs.ts";

inBrowser("the dashboard, from a launch to a recovery", () => {
  it("launches a job, follows it to its failure, shows the cause and the rejects, and restarts it", async () => {
    const project = dashboardProject();
    const { page, troubles, visit } = await open((await serve(project, ["jobs.ts"])).url);
    const main = page.getByRole("main");
    const status = page.getByRole("status", { name: "Status" });
    const load = page.getByRole("row", { name: /^load/ });
    const tab = (name: string) => page.getByRole("navigation", { name: "Parts" }).getByRole("link", { name }).click();
    const audit = async () => {
      expect(await seriousFindings(page)).toEqual([]);
      expect(await main.locator("img, b").count()).toBe(0);
    };

    await page.getByRole("link", { name: "Jobs" }).click();
    await page.getByRole("link", { name: `Launch ${IMPORT}` }).click();
    await page.getByLabel("file").fill("orders.csv");
    await page.getByLabel("note").fill(markup("parameter"));
    await audit();
    await page.getByRole("button", { name: "Launch" }).click();

    await shows(page.getByRole("heading", { level: 1 }), `${IMPORT} #1`);
    await shows(status, "Running");
    await shows(load, /Running\s+\d+\s/);
    const readBefore = Number(await load.getByRole("cell").nth(2).innerText());
    project.write("second-chunk", "");
    await expect.poll(async () => Number(await load.getByRole("cell").nth(2).innerText())).toBeGreaterThan(readBefore);
    await shows(status, "Running");
    expect(await page.getByRole("progressbar", { name: "Progress of load" }).count()).toBe(1);
    await audit();

    project.write("fourth-chunk", "");
    await shows(status, "Failed");
    await shows(main, `No rate for ${markup("error")}`);
    await shows(main, /In step load, while processing .*orders\.csv:36/);
    await shows(main.locator(".code"), /Line 36\s+35,100/);
    await page.locator("summary", { hasText: "RangeError" }).click();
    await shows(page.locator("details[open] pre"), `RangeError: ${markup("cause")}\n    at `);
    await audit();

    await tab("Rejects");
    await shows(page.getByRole("row", { name: /^Line 4 / }), `3,${markup("reject")}`);
    await audit();
    const [download] = await Promise.all([
      page.waitForEvent("download"),
      page.getByRole("button", { name: "Download" }).click(),
    ]);
    expect(readFileSync(await download.path(), "utf8")).toContain(markup("reject"));

    await tab("Parameters");
    await shows(page.getByRole("row", { name: /^note/ }), markup("parameter"));
    await audit();

    // Whoever is woken for it starts here, and needs no other page.
    await visit("");
    const attention = page.getByRole("region", { name: "Needs attention" });
    for (const fact of [IMPORT, markup("error"), "orders.csv:36", "35,100"]) await shows(attention, fact);
    await audit();
    project.write("mended", "");
    await attention.getByRole("button", { name: "Restart" }).click();

    await shows(page.getByRole("heading", { level: 1 }), `${IMPORT} #2`);
    await shows(status, "Completed");
    await shows(page.getByRole("region", { name: "Flow" }), /prepare\s+ran in #1/);
    await audit();
    await tab("Attempts");
    await shows(page.getByRole("table"), /#2\s+Completed[^]*#1\s+Failed/);
    await audit();
    await visit("");
    await shows(main, "Nothing needs attention");

    expect(troubles).toEqual([]);
  });
});
