import { count, duration, setting, size } from "./values.js";

export const amounts = {
  requestBytes: setting(size("256MiB").prefault("32MiB"), "The largest request body. At most 256MiB."),
  messageBytes: setting(size("256MiB").prefault("64MiB"), "The largest message from a server. At most 256MiB."),
  nesting: setting(count(1, 2000).prefault(256), "How deep a message's JSON may nest. At most 2000."),
  callsPerServer: setting(count(1).prefault(4096), "Calls that are running or queued, for each server."),
  workersPerServer: setting(
    count(1).prefault(16),
    "Processes of one server, over all principals. With those that finish their calls after a reload, three times as many.",
  ),
  sessionsPerServer: setting(count(1).prefault(1024), "Principals' sessions with one remote server."),
  questionsPerCall: setting(count(1).prefault(256), "Questions that a server may have open for one call."),
  unsentBytes: setting(size().prefault("4MiB"), "Notifications held for one slow reader."),
  bufferedBytes: setting(
    size().prefault("512MiB"),
    "Memory for the request bodies, parked calls and unread replies of the whole replica. At least twice requestBytes.",
  ),
  anonymousConnections: setting(count(1).optional(), "Open connections that have shown no valid token.", {
    otherwise: "half of the open-file limit, and at most 4096",
  }),
  connectionsPerPrincipal: setting(
    count(1).optional(),
    "Connections that one principal may have open, idle or in use.",
    {
      otherwise:
        "a quarter of the open-file limit, and at most twice the sum of callsPerPrincipal and streamsPerPrincipal",
    },
  ),
  requestsPerMinute: setting(count(1).optional(), "Requests that one principal may send in a minute.", {
    otherwise: "no limit",
  }),
  callsPerPrincipal: setting(count(1).prefault(1024), "Calls that one principal may have running."),
  streamsPerPrincipal: setting(count(1).prefault(1024), "Notification streams that one principal may have open."),
  subscriptions: setting(count(1).prefault(1024), "Resource URIs in one listen request or one legacy session."),
};

export const times = {
  workerWait: setting(duration("0").prefault("5s"), "How long a call waits for room among workersPerServer."),
  questionTimeout: setting(duration().prefault("10m"), "How long a server's question waits for its answer."),
  keepAlive: setting(
    duration().prefault("75s"),
    "How long an idle connection stays open. Keep it above the balancer's.",
    { reload: false },
  ),
  drainTimeout: setting(duration("0").prefault("25s"), "How long running calls get to finish on shutdown."),
  uploadTimeout: setting(
    duration().prefault("60s"),
    "How long a client may take to send a body, or leave a finished reply unread.",
  ),
  startTimeout: setting(duration().prefault("3m"), "How long a server may take to start."),
  listTimeout: setting(duration().prefault("5s"), "How long a merged list waits for one server."),
};
