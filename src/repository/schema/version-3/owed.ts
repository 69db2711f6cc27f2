import type { Ddl } from "../tables.ts";

/** The tables by which what is owed is found without a search of the history, filled from what version 2 stored. */
export function owedWork({ number, hex, name, word, optional, table, index, qualified }: Ddl): string[] {
  const [unfinished, messageStep] = [qualified("UNFINISHED_INSTANCE"), qualified("MESSAGE_STEP")];
  const [checkpoint, execution] = [qualified("CHECKPOINT"), qualified("JOB_EXECUTION")];
  const fillMessageSteps = (role: string, condition: string): string =>
    `INSERT INTO ${messageStep} (CHECKPOINT_KEY, STEP_ROLE, JOB_INSTANCE_ID)
  SELECT CHECKPOINT_KEY, '${role}', JOB_INSTANCE_ID FROM ${checkpoint}
  WHERE JOB_INSTANCE_ID IN (SELECT JOB_INSTANCE_ID FROM ${unfinished}) AND (${condition})
  AND CHECKPOINT_KEY NOT IN (SELECT CHECKPOINT_KEY FROM ${messageStep} WHERE STEP_ROLE = '${role}')`;
  return [
    // An instance that can be restarted, or that has completed past a step which did not.
    table(
      "UNFINISHED_INSTANCE",
      `${number("JOB_INSTANCE_ID")[0]} PRIMARY KEY`,
      optional.number("STOPPED_EXECUTION_ID"),
    ),
    // A step that has received messages, or has an outbox.
    table(
      "MESSAGE_STEP",
      hex("CHECKPOINT_KEY"),
      word("STEP_ROLE"),
      number("JOB_INSTANCE_ID"),
      "PRIMARY KEY (CHECKPOINT_KEY, STEP_ROLE)",
    ),
    index("MESSAGE_STEP", "INSTANCE", "JOB_INSTANCE_ID"),
    // When the servers that have a job's schedules as they stand were last heard of, and when the newest of them started.
    table("SCHEDULE_LEASE", `${name("JOB_NAME")[0]} PRIMARY KEY`, number("STARTED_MS", "RENEWED_MS")),
    ...[...optional.number("RETIRED_MS"), ...optional.hex("SUCCESSOR_KEY")].map(
      (column) => `ALTER TABLE ${qualified("SCHEDULE")} ADD COLUMN ${column}`,
    ),

    `INSERT INTO ${unfinished} (JOB_INSTANCE_ID) SELECT JOB_INSTANCE_ID FROM (
  SELECT JOB_INSTANCE_ID FROM ${checkpoint} WHERE PHASE <> 'completed' UNION
  SELECT JOB_INSTANCE_ID FROM ${execution} e WHERE STATUS NOT IN ('COMPLETED', 'ABANDONED') AND NOT EXISTS (
    SELECT 1 FROM ${execution} o WHERE o.JOB_INSTANCE_ID = e.JOB_INSTANCE_ID AND o.JOB_EXECUTION_ID > e.JOB_EXECUTION_ID)
) u WHERE NOT EXISTS (SELECT 1 FROM ${unfinished} k WHERE k.JOB_INSTANCE_ID = u.JOB_INSTANCE_ID)`,
    fillMessageSteps(
      "receives",
      `STATE LIKE '{"reader":[{"source":1},%' OR KIND LIKE 'redis stream %' OR KIND LIKE 'rabbitmq queue %'`,
    ),
    fillMessageSteps(
      "sends",
      `STATE LIKE '%{"outbox":%' OR KIND LIKE '% to %redis stream %' OR KIND LIKE '% to %rabbitmq %'`,
    ),
  ];
}
