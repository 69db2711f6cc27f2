export default function announceServers() {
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
}
