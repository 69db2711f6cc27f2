import { expect, it } from "vitest";
import { taskletFile } from "../cli/job-files.ts";
import { inBrowser, open, seriousFindings, serve, shows } from "./browser.ts";
import { dashboardProject, SECRET } from "./jobs.ts";

inBrowser("the dashboard's pages", () => {
  it("are accessible in both themes, and fit a phone", async () => {
    const project = dashboardProject();
    await project.cli("run jobs.ts --job branching");
    project.start("run jobs.ts --job endless");
    const { page, troubles, visit } = await open((await serve(project, ["jobs.ts"])).url);
    const pages = {
      "": /Part 57 is broken[^]*endless/,
      executions: /endless #3/,
      "executions/1": /60 partitions/,
      "executions/1?tab=errors": /Part 57 is broken/,
      "executions/1?tab=partitions": /part 49/,
      "executions/1?tab=context": /contexts are empty|Context of/,
      "executions/3": /on average/,
      jobs: /Registered[^]*Run elsewhere\s[^]*inner/,
      "jobs/typed": /apiKey/,
      "jobs/branching": /Recent executions[^]*Failed/,
      schedules: /typed\s+0 3 29 2 \*[^]*Asia\/Tokyo/,
      workers: /No worker is running/,
      locks: /ledger\s+Held\s+endless #3/,
      nowhere: /no such page/,
    };
    for (const [path, content] of Object.entries(pages)) {
      await page.setViewportSize({ width: 1280, height: 900 });
      await visit(path);
      await shows(page.getByRole("main"), content);
      expect(await seriousFindings(page)).toEqual([]);
      await page.setViewportSize({ width: 360, height: 740 });
      await expect.poll(() => page.evaluate("document.documentElement.scrollWidth"), { message: path }).toBe(360);
    }
    expect(troubles).toEqual([]);
  });

  it("show on the overview a schedule whose run cannot be started", async () => {
    const project = dashboardProject();
    project.write(
      "stuck.js",
      taskletFile("", `schedules: [{ cron: "* * * * * *", params() { throw new Error("No calendar."); } }],`),
    );
    const { page } = await open((await serve(project, ["stuck.js"])).url);
    await shows(page.getByRole("region", { name: "Needs attention" }), /one\s+does not start[^]*No calendar/);
    expect(await seriousFindings(page)).toEqual([]);
  });

  it("say how to resume an execution whose password was not stored", async () => {
    const project = dashboardProject();
    project.write("login.js", taskletFile(`throw new Error("No.");`));
    await project.cli("run login.js dbPassword=damson-jam");
    const { page } = await open((await serve(project, ["login.js"])).url);
    await shows(page.getByRole("region", { name: "Needs attention" }), "The secret in dbPassword was not stored");
  });

  it("draw the way that a flow took, and find the one partition that failed", async () => {
    const project = dashboardProject();
    await project.cli("run jobs.ts --job branching");
    const { page, visit } = await open((await serve(project, [])).url);
    await visit("executions/1");

    const flow = page.getByRole("region", { name: "Flow" });
    await shows(flow.locator(".flow-group .flow-group .flow-step"), /left[^]*right/);
    expect((await flow.locator(".flow-label[data-taken=true]").allInnerTexts()).sort()).toEqual(["FAILED", "NO"]);
    await shows(flow.locator(".flow-step[data-status=PENDING]"), /^statements\s+tasklet$/);
    await shows(flow.locator(".flow-step[data-status=FAILED]"), /^parts\s+59 of 60 done$/);
    await expect.poll(() => page.locator(".timeline-partitions rect").count()).toBe(60);
    expect(await page.locator(".timeline-partitions [data-tone=bad]").textContent()).toMatch(/^part 57 · Failed/);
    await shows(page.getByRole("main"), "batchwright restart 1");

    await page.getByRole("link", { name: "Partitions" }).click();
    await page.getByRole("link", { name: "Next page" }).click();
    await shows(page.locator("tbody"), /^part 50\s/);
    await page.getByLabel("Partition status").selectOption("Failed");
    await shows(page.locator("tbody"), /^part 57\s+Failed[^]*Part 57 is broken(?![^]*part)/);

    await page.getByRole("link", { name: "Summary" }).click();
    await flow.getByRole("link", { name: "nested" }).click();
    await shows(page.getByRole("heading", { level: 1 }), "inner #2");
  });

  it("search executions, in an address that can be shared", async () => {
    const project = dashboardProject();
    for (const region of ["east", "west"]) await project.cli(`run jobs.ts --job typed name=abc region=${region}`);
    await project.cli("run jobs.ts --job branching");
    const { url } = await serve(project, []);
    const { page } = await open(url, { timezoneId: "Pacific/Kiritimati" });
    const found = (on = page) =>
      expect.poll(async () => (await on.locator("tbody").allInnerTexts()).join().match(/#\d+/g) ?? []);

    await shows(page.getByRole("main"), "typed");
    await page.keyboard.type("ge");
    await found().toEqual(["#4", "#3", "#2", "#1"]);
    await page.getByRole("button", { name: "Failed" }).click();
    await found().toEqual(["#3"]);
    await page.getByRole("button", { name: "Clear" }).click();
    await page.getByLabel("Job", { exact: true }).selectOption("typed");
    await found().toEqual(["#2", "#1"]);
    await page.getByRole("searchbox").fill(" region = east ");
    await page.keyboard.press("Enter");
    await found().toEqual(["#1"]);
    await found((await open(page.url())).page).toEqual(["#1"]);

    const started = Date.parse((await page.locator("tbody time").getAttribute("datetime")) ?? "");
    const dayThere = (later: number) => new Date(started + (14 + 24 * later) * 3_600_000).toISOString().slice(0, 10);
    await page.getByLabel("To", { exact: true }).fill(dayThere(-1));
    await shows(page.getByRole("main"), "No execution matches");
    await page.getByLabel("From", { exact: true }).fill(dayThere(0));
    await page.getByLabel("To", { exact: true }).fill(dayThere(0));
    await found().toEqual(["#1"]);
  });

  it("make a form of a schema, put errors beside their fields, and launch with typed values", async () => {
    const { page, visit } = await open((await serve(dashboardProject(), ["jobs.ts"])).url);
    const field = (name: string) => page.getByLabel(name, { exact: true });
    const notesOf = (name: string) => page.locator(".field", { has: field(name) });
    const launch = () => page.getByRole("button", { name: "Launch" }).click();
    await visit("jobs/typed");

    await launch();
    await shows(notesOf("name"), "Enter a value.");
    await shows(notesOf("region"), "Enter a value.");
    await expect.poll(() => field("name").and(page.locator(":focus")).count()).toBe(1);
    expect(await field("apiKey").inputValue()).toBe("TYPED_KEY");

    await field("name").fill("ab");
    await field("region").selectOption("west");
    await field("size").fill("101");
    await launch();
    await shows(notesOf("name"), /Too small/);
    await shows(notesOf("size"), /Too big/);
    expect(await seriousFindings(page)).toEqual([]);

    await field("name").fill("007");
    await field("size").fill("");
    await field("ids").fill("1,5");
    await launch();
    await shows(notesOf("ids"), /Item 1: .*expected number/);
    await field("at").fill("2024-02-29 18:30");
    await launch();
    await shows(notesOf("at"), /a time with its zone/);

    await field("account").fill("9007199254740993");
    await field("dry").selectOption("false");
    await field("day").fill("2024-02-29");
    await field("at").fill("2024-02-29T18:30+01:00");
    await field("ids").fill("4");
    await page.getByRole("button", { name: "Add an item to ids" }).click();
    await field("ids").nth(1).fill("5");
    await field("tags").fill("one, not two");
    await launch();
    await page.getByRole("link", { name: "Parameters" }).click();
    await shows(page.getByRole("main"), "Identifying");

    const rows = (await page.locator("tbody tr").allInnerTexts()).map((row) => row.trim().replace(/\s+/g, " "));
    expect(rows).toEqual(
      expect.arrayContaining([
        "name string 007",
        "size number 7",
        "account bigint 9007199254740993",
        "dry boolean false",
        "region string west",
        "day string 2024-02-29",
        "at Date 2024-02-29T17:30:00.000Z",
        "ids Array [ 4, 5 ]",
        "tags Array [ 'one, not two' ]",
      ]),
    );
    expect(await page.content()).not.toContain(SECRET);
  });
});
