import type { ApprovalsBackend } from './approval.ts'
import type { Principal } from './identity.ts'
import type { JsonObject, MaybePromise } from './json.ts'
import type { Limits } from './limits.ts'
import type { Log } from './log.ts'
import type { Policy } from './policy.ts'

export interface DatabaseOptions {
  readonly poolSize?: number
  /** `true` verifies the server against the system's authorities. Values are PEM text. */
  readonly tls?:
    | boolean
    | {
        readonly ca?: string
        readonly cert?: string
        readonly key?: string
        readonly servername?: string
        readonly rejectUnauthorized?: boolean
      }
}

export interface JwtConfig {
  readonly issuer: string
  /** This server's resource identifier, which tokens must name. */
  readonly audience: string
  /** Found from the issuer's metadata when left out. */
  readonly jwksUrl?: string
  /** The claim (a name, or a dotted path) behind each part of a principal, or a function of all claims. */
  readonly claims?:
    | Readonly<Partial<Record<keyof Principal, string>>>
    | ((claims: JsonObject) => MaybePromise<Principal | null>)
}

export interface AuthConfig {
  /** Keys with their principals, or a resolver that is given the whole `Authorization` header. */
  readonly source?: Readonly<Record<string, Principal>> | ((header: string) => MaybePromise<Principal | null>)
  readonly jwt?: JwtConfig
}

export type Identities =
  Readonly<Record<string, Principal>> | ((reference: string) => MaybePromise<Principal | null>)

export interface RateLimit {
  readonly windowMs: number
  readonly max: number
  /** Where counts are shared: `memory` (each engine counts alone), `postgres`, or a `redis://` URL. */
  readonly store: string
}

export interface JobContext {
  /** The same on every attempt: use it as the idempotency key downstream. */
  readonly jobId: string
  readonly attempt: number
  readonly callId: string
  readonly signal: AbortSignal
}

export interface JobHandlers {
  // A method, so that a handler may declare its own payload type.
  readonly [name: string]: { run(payload: unknown, ctx: JobContext): unknown }['run']
}

/** A webhook that is sent for each new approval request. */
export interface NotifyConfig {
  readonly url: string
  /** Signs each delivery. Required unless the format is `slack`. */
  readonly secret?: string
  readonly format?: 'json' | 'slack'
}

export interface ApprovalsConfig {
  readonly approverRoles: readonly string[]
  readonly ttlMs: number
  /** Fields (`last_seen_at`, or `customer.last_seen_at`) whose change does not make an approval stale. */
  readonly ignoreFields: readonly string[]
  readonly backend?: ApprovalsBackend
  readonly notify?: NotifyConfig
}

export interface AuditConfig {
  readonly enabled: boolean
  readonly replay: boolean
  readonly readerRoles: readonly string[]
  /** How often events are sealed in the background; 0 leaves it to `checkpoint`. */
  readonly sealIntervalMs: number
}

export interface ScriptConfig {
  readonly enabled: boolean
  readonly timeoutMs: number
  readonly memoryBytes: number
}

export interface McpConfig {
  readonly identities?: Identities
  /** Added to the instructions that the server gives to models. */
  readonly instructions?: string
}

export interface ServerConfig {
  /** The engine's public address, for links and OAuth metadata. Its host and origin are allowed automatically. */
  readonly publicUrl?: string
  /** Host names accepted besides loopback. */
  readonly allowedHosts?: readonly string[]
  readonly allowedOrigins?: readonly string[]
}

export interface AgentConfig {
  /** A Vercel AI SDK language model. */
  readonly model: unknown
  readonly instructions?: string
  readonly maxSteps?: number
}

export type LogLevel = 'debug' | 'info' | 'warn' | 'error' | 'silent'

/** `weavekit.config.ts`, and the argument of `createEngine`. */
export interface EngineConfig {
  readonly databaseUrl?: string | undefined
  readonly database?: DatabaseOptions
  readonly schemaDir?: string
  readonly systemSchema?: string
  readonly auth?: AuthConfig
  readonly adapters?: {
    readonly mcp?: boolean | McpConfig
    readonly rest?: boolean | { readonly prefix?: string }
    readonly console?: boolean
  }
  readonly tools?: {
    readonly toolsDir?: string
    readonly guardrails?: {
      readonly policies?: string | readonly Policy[]
      readonly rateLimit?: false | Partial<RateLimit>
    }
    readonly approvals?: Partial<ApprovalsConfig>
    readonly jobs?: JobHandlers
  }
  readonly subsystems?: { readonly audit?: Partial<AuditConfig>; readonly script?: Partial<ScriptConfig> }
  readonly limits?: Partial<Limits>
  readonly server?: ServerConfig
  readonly agent?: AgentConfig
  /** A level for JSON lines on standard error, or a pino-like logger of your own. */
  readonly log?: LogLevel | Log
}

/** A config that has been checked, with defaults filled in and folders made absolute. */
export interface Settings {
  readonly databaseUrl: string
  readonly database: DatabaseOptions
  readonly schemaDir: string
  readonly systemSchema?: string
  readonly auth: AuthConfig
  readonly identities: Identities | undefined
  readonly mcp: false | McpConfig
  readonly rest: false | { readonly prefix: string }
  readonly console: boolean
  readonly toolsDir: string | undefined
  readonly policies: string | readonly Policy[]
  readonly rateLimit: false | RateLimit
  readonly approvals: ApprovalsConfig
  readonly jobs: JobHandlers
  readonly audit: AuditConfig
  readonly script: ScriptConfig
  readonly limits: Limits
  readonly server: ServerConfig
  readonly agent?: AgentConfig
  readonly log: LogLevel | Log
}

/** Gives `weavekit.config.ts` its types. */
export function defineConfig(config: EngineConfig): EngineConfig {
  return config
}
