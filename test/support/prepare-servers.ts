import type { TestProject } from "vitest/node";
import { usePublishedDatabase } from "./published-database.ts";

export default async function prepareServers({ vitest }: TestProject) {
  if (vitest.projects.every(({ name }) => name === "quick")) {
    console.log("This is the quick suite. The tests that it skips belong to other projects: see CONTRIBUTING.md.");
    return;
  }
  const servers = {
    PostgreSQL: "BATCHWRIGHT_TEST_POSTGRES",
    MySQL: "BATCHWRIGHT_TEST_MYSQL",
    Redis: "BATCHWRIGHT_TEST_REDIS",
    RabbitMQ: "BATCHWRIGHT_TEST_AMQP",
  };
  for (const [server, variable] of Object.entries(servers)) {
    if (!process.env[variable])
      console.warn(`Skipping the ${server} suites: set ${variable} to a server's URL to run them.`);
  }
  await usePublishedDatabase();
}
