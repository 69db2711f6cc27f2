import type { Reporter, TestModule } from "vitest/node";

/** Fails a run in which a test was skipped, or ran twice. */
export default class EachTestOnce implements Reporter {
  onTestRunEnd(modules: readonly TestModule[]) {
    const runs = new Map<string, number>();
    for (const { relativeModuleId, children } of modules) {
      for (const [index, test] of [...children.allTests()].entries()) {
        // Names may repeat within a file.
        const name = `${relativeModuleId}, test ${index + 1}: ${test.fullName}`;
        runs.set(name, (runs.get(name) ?? 0) + Number(["passed", "failed"].includes(test.result().state)));
      }
    }
    const wrong = [...runs].filter(([, count]) => count !== 1);
    for (const [name, count] of wrong) console.error(`Ran ${count} times: ${name}`);
    console.log(`${runs.size - wrong.length} of ${runs.size} tests ran exactly once.`);
    if (wrong.length > 0) process.exitCode = 1;
  }
}
