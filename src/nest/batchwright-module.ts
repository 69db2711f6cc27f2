import { Logger, type DynamicModule, type FactoryProvider, type InjectionToken } from "@nestjs/common";
import { ModuleRef, ModulesContainer } from "@nestjs/core";
import { jobsAmong, type Exports } from "../definition/job-module.ts";
import { isJob, type Job } from "../definition/job.ts";
import { JobLauncher } from "../engine/job-launcher.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import { JobOperator } from "../operations/job-operator.ts";
import { JobExplorer } from "../repository/history/job-explorer.ts";
import { openRepository, type JobRepository, type RepositoryOptions } from "../repository/job-repository.ts";
import { closeOnError } from "../runtime/awaitable.ts";
import type { LogEntry } from "../secrets/log.ts";
import { JobHost, type JobHostOptions } from "../server/job-host.ts";
import { dashboardModule, type NestDashboardOptions } from "./dashboard-module.ts";

export interface BatchwrightOptions extends Omit<JobHostOptions, "jobs">, RepositoryOptions {
  /** The repository's URL, or the application's pool of pg or mysql2. */
  readonly repository: string | object;
}

/** What Nest must know before it makes any provider. */
export interface BatchwrightWiring {
  /** Jobs, and the tokens of providers, in any module, that are jobs or have jobs as their properties. */
  readonly jobs?: readonly (Job | InjectionToken)[] | undefined;
  /** Mounts the dashboard and its HTTP API as a controller. */
  readonly dashboard?: NestDashboardOptions | undefined;
  /** The modules that export what the factory and the dashboard's guards are injected with. */
  readonly imports?: DynamicModule["imports"];
}

export interface BatchwrightAsyncOptions
  extends BatchwrightWiring, Pick<FactoryProvider<BatchwrightOptions>, "inject" | "useFactory"> {}

const OPTIONS = Symbol("batchwright.options");
const REPOSITORY = Symbol("batchwright.repository");

/** Runs a {@link JobHost} with the application. It and its JobLauncher, JobExplorer and JobOperator can be injected anywhere. */
// oxlint-disable-next-line no-extraneous-class -- Nest knows a module by its class.
export class BatchwrightModule {
  static forRoot({ jobs, dashboard, imports, ...options }: BatchwrightOptions & BatchwrightWiring): DynamicModule {
    return BatchwrightModule.forRootAsync({ jobs, dashboard, imports, useFactory: () => options });
  }

  static forRootAsync(options: BatchwrightAsyncOptions): DynamicModule {
    const { jobs = [], dashboard, imports = [], inject = [], useFactory } = options;
    return {
      module: BatchwrightModule,
      global: true,
      imports: [...imports, lifecycleModule(), ...(dashboard ? [{ ...dashboardModule(dashboard), imports }] : [])],
      providers: [
        { provide: OPTIONS, inject, useFactory },
        {
          provide: REPOSITORY,
          inject: [OPTIONS],
          useFactory: ({ repository, ...rest }: BatchwrightOptions) => openRepository(repository, rest),
        },
        {
          provide: JobHost,
          inject: [REPOSITORY, OPTIONS],
          useFactory: (repository: JobRepository, rest: BatchwrightOptions) =>
            closeOnError(repository, async () => new JobHost(repository, { ...rest, log: rest.log ?? logToNest })),
        },
        { provide: JobLauncher, inject: [JobHost], useFactory: (host: JobHost) => host.launcher },
        { provide: JobExplorer, inject: [JobHost], useFactory: (host: JobHost) => host.explorer },
        { provide: JobOperator, inject: [JobHost], useFactory: (host: JobHost) => host.operator },
        {
          // The jobs' providers may need the launcher, so they are looked up only when all providers have been made.
          provide: Symbol("batchwright.registration"),
          inject: [JobHost, ModuleRef],
          useFactory: (host: JobHost, providers: ModuleRef) => ({
            onModuleInit() {
              host.register(...jobs.flatMap((each) => (isJob(each) ? each : jobsOf(each, providers))));
            },
          }),
        },
      ],
      exports: [JobHost, JobLauncher, JobExplorer, JobOperator, REPOSITORY],
    };
  }
}

function jobsOf(token: InjectionToken, providers: ModuleRef): Job[] {
  const provided = providers.get<unknown, Exports>(token, { strict: false });
  const found = isJob(provided) ? [provided] : jobsAmong(provided ?? {});
  if (found.length > 0) return found;
  throw new JobDefinitionError(
    `Provider ${typeof token === "function" ? token.name : String(token)} is listed in BatchwrightModule's jobs, and has none. ` +
      "Have it be a job, or have its constructor set a property to one.",
  );
}

// oxlint-disable-next-line no-extraneous-class -- Nest knows a module by its class.
class BatchwrightLifecycleModule {}

/**
 * Jobs use the application's services, so they must start after all of those and stop before any, which may close its
 * pool in `onModuleDestroy`. Nest starts modules by falling distance from the root, and ends them in the reverse order.
 * A global module always comes first, and so these hooks have a module of their own.
 */
function lifecycleModule(): DynamicModule {
  const useFactory = (host: JobHost, repository: JobRepository, modules: ModulesContainer): object => {
    for (const each of modules.values()) if (each.metatype === BatchwrightLifecycleModule) each.distance = -1;
    return {
      onApplicationBootstrap: () => host.start(),
      onModuleDestroy: () => host.stop(),
      // The requests in hand have been answered by then.
      onApplicationShutdown: () => repository.close(),
    };
  };
  return {
    module: BatchwrightLifecycleModule,
    providers: [
      { provide: Symbol("batchwright.lifecycle"), inject: [JobHost, REPOSITORY, ModulesContainer], useFactory },
    ],
  };
}

const logger = new Logger("Batchwright");

function logToNest({ level, message, fields: { job, executionId } }: LogEntry): void {
  const place = [job, executionId].filter((each) => typeof each === "string" || typeof each === "number").join(" #");
  if (level !== "debug") logger[level === "info" ? "log" : level](place ? `[${place}] ${message}` : message);
}
