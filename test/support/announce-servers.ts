export default function announceServers() {
  const servers = { PostgreSQL: "BATCHWRIGHT_TEST_POSTGRES", MySQL: "BATCHWRIGHT_TEST_MYSQL" };
  for (const [server, variable] of Object.entries(servers)) {
    if (!process.env[variable])
      console.warn(`Skipping the ${server} suites: set ${variable} to a database URL to run them.`);
  }
}
