import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { createAdaptorServer } from "@hono/node-server";
import { job, openRepository } from "batchwright";
import { createHandler } from "batchwright/server";
import { expect, it, onTestFinished } from "vitest";
import { draining, toFile } from "../operations/draining.ts";
import { failureOf, testBatch } from "../support/batch.ts";
import { testDatabase } from "../support/databases.ts";
import { inBrowser, open, seriousFindings, serve, shows } from "./browser.ts";
import { dashboardProject } from "./jobs.ts";

const setHidden = (hidden: boolean) =>
  `Object.defineProperty(document, "hidden", { value: ${hidden}, configurable: true });
   document.dispatchEvent(new Event("visibilitychange"));`;

inBrowser("operating from the dashboard", () => {
  it("works where a handler is mounted under a path, and keeps the chosen theme", async () => {
    const repository = await openRepository((await testDatabase("sqlite")).url);
    const handler = createHandler({ repository, basePath: "/ops/batch", token: false });
    const server = createAdaptorServer({ fetch: handler }).listen(0, "127.0.0.1");
    onTestFinished(async () => {
      server.close();
      await repository.close();
    });
    await once(server, "listening");
    const { page, troubles } = await open(`http://127.0.0.1:${(server.address() as AddressInfo).port}/ops/batch`);
    const background = () => page.evaluate("getComputedStyle(document.documentElement).backgroundColor");

    await shows(page.getByRole("main"), "Nothing has run yet");
    const light = await background();
    await page.getByRole("button", { name: "Use the dark theme" }).click();
    await page.reload();
    await shows(page.getByRole("main"), "Nothing has run yet");
    expect(await background()).not.toBe(light);
    expect(troubles).toEqual([]);
  });

  it("stops at once, asks before abandoning, and tells why a launch is then refused", async () => {
    const { page, visit } = await open((await serve(dashboardProject(), ["jobs.ts"])).url);
    const status = page.getByRole("status", { name: "Status" });
    const launch = async () => {
      await visit("jobs/endless");
      await page.getByRole("textbox", { name: "Parameters" }).fill("branch=north");
      await page.getByRole("button", { name: "Launch" }).click();
    };
    await launch();
    await page.getByRole("button", { name: "Stop" }).press("Enter");
    await shows(status, "Stopped");

    const abandon = page.getByRole("button", { name: "Abandon endless" });
    await abandon.press("Enter");
    await shows(page.getByRole("dialog"), "cannot be undone");
    expect(await seriousFindings(page)).toEqual([]);
    await page.keyboard.press("Enter");
    await expect.poll(() => abandon.and(page.locator(":focus")).count()).toBe(1);
    await shows(status, "Stopped");

    await abandon.click();
    await page.getByRole("button", { name: "Abandon for good" }).click();
    await shows(status, "Abandoned");
    await launch();
    await shows(page.getByRole("alert"), /abandoned[^]*Open execution #1/);
  });

  it("shows what waits, and what abandoning would lose", async () => {
    const { launcher, url } = await testBatch("sqlite");
    await failureOf(launcher.run(job("drain", { steps: [draining(toFile())] })));
    const { page } = await open((await serve(dashboardProject(), ["--db", url])).url);

    await shows(page.getByRole("main"), /Waiting[^]*6 acknowledged messages/);
    await page.getByRole("button", { name: "Abandon drain" }).click();
    await shows(page.getByRole("dialog"), /This is lost:.*6 acknowledged messages/);
    await page.getByRole("button", { name: "Abandon and lose the messages" }).click();
    await shows(page.getByRole("main"), "Nothing needs attention");
  });

  it("keeps focus, scroll and selection as it updates, and asks for nothing while hidden", async () => {
    const project = dashboardProject();
    project.start("run jobs.ts --job endless");
    const { page } = await open((await serve(project, ["jobs.ts"])).url, { viewport: { width: 1280, height: 400 } });
    await page.getByRole("link", { name: "endless #1", exact: true }).click();
    await shows(page.getByRole("main"), "on average");
    const row = page.getByRole("row", { name: /^count/ });
    const advances = async () => {
      const read = () => row.getByRole("cell").nth(2).innerText();
      await expect.poll(read).not.toBe(await read());
    };

    await page.getByRole("group", { name: "Steps and their counts" }).focus();
    await row.getByText("count").selectText();
    const place = () => page.evaluate("[scrollY, document.activeElement.ariaLabel, String(getSelection())]");
    const before = await place();
    await advances();
    await advances();
    expect(before).toEqual([expect.toSatisfy((y) => y > 0), "Steps and their counts", "count"]);
    expect(await place()).toEqual(before);

    await page.clock.install();
    await advances();
    await page.evaluate(setHidden(true));
    await page.clock.runFor(1000);
    await page.evaluate(
      "window.asked = 0; { const real = fetch; window.fetch = (...args) => (asked++, real(...args)); }; 0",
    );
    await page.clock.runFor(120_000);
    expect(await page.evaluate("asked")).toBe(0);
    await page.evaluate(setHidden(false));
    await advances();
    expect(await page.evaluate("asked")).toBeGreaterThan(0);
  });

  it("asks for the token, offers no change when read-only, and outlasts the server", async () => {
    const project = dashboardProject();
    await project.cli("run jobs.ts --job branching");
    const env = { BATCHWRIGHT_TOKEN: "correct-horse-battery-staple" };
    const server = await serve(project, ["jobs.ts", "--read-only"], env);
    const { page, visit } = await open(new URL("#/executions/1", server.url).href);
    const main = page.getByRole("main");
    const signIn = async (token: string) => {
      await page.getByLabel("Token", { exact: true }).fill(token);
      await page.keyboard.press("Enter");
    };

    await signIn("wrong");
    await shows(main, "did not accept that token");
    expect(await seriousFindings(page)).toEqual([]);
    await signIn(env.BATCHWRIGHT_TOKEN);
    await shows(main, "Part 57 is broken");
    await shows(page.getByRole("banner"), "Read-only");
    expect(await page.getByRole("button", { name: /Restart|Abandon/ }).count()).toBe(0);
    await visit("jobs/branching");
    await shows(main, "Recent executions");
    expect(await page.getByRole("button", { name: "Launch" }).count()).toBe(0);

    const linked = (await open(new URL(`#token=${env.BATCHWRIGHT_TOKEN}`, server.url).href)).page;
    await shows(linked.getByRole("main"), "Needs attention");
    expect(linked.url()).not.toContain(env.BATCHWRIGHT_TOKEN);

    await server.end("SIGKILL");
    await shows(page.getByRole("alert"), "The server does not answer.");
    await shows(main, /Recent executions[^]*#1\s+Failed/);
    await serve(project, ["--port", new URL(server.url).port], env);
    await expect.poll(() => page.getByRole("alert").count()).toBe(0);
  });
});
