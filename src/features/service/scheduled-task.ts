import { rmSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { systemProgram } from "../../platform/programs.js";
import { type Manager, run, type Service, succeeds, xmlText } from "./manager.js";

/** All of a machine's users share one list of tasks. */
const taskName = (): string => `Gatehouse (${userInfo().username})`;
const schtasks = (verb: string, ...args: string[]): Promise<string> =>
  run(systemProgram("schtasks.exe"), verb, "/tn", taskName(), ...args);

/**
 * A task has no variables of its own and is not started again after a crash, so the gateway sees to both. conhost
 * keeps its window from opening. By default a task would end on battery or after three days, and run at low priority.
 */
export function taskText({ command, cwd }: Service, user: string): string {
  const words = command.map((word) => `"${word.replace(/\\+$/, "$&$&")}"`);
  return `<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo><Description>Gatehouse, a gateway for MCP servers</Description></RegistrationInfo>
  <Triggers><LogonTrigger><UserId>${xmlText(user)}</UserId></LogonTrigger></Triggers>
  <Principals>
    <Principal id="Owner">
      <UserId>${xmlText(user)}</UserId>
      <LogonType>InteractiveToken</LogonType>
      <RunLevel>LeastPrivilege</RunLevel>
    </Principal>
  </Principals>
  <Settings>
    <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
    <Priority>5</Priority>
  </Settings>
  <Actions Context="Owner">
    <Exec>
      <Command>${xmlText(systemProgram("conhost.exe"))}</Command>
      <Arguments>--headless ${xmlText(words.join(" "))}</Arguments>
      <WorkingDirectory>${xmlText(cwd)}</WorkingDirectory>
    </Exec>
  </Actions>
</Task>
`;
}

export const scheduledTask: Manager = {
  drains: false,
  probe: async () => void (await run(systemProgram("schtasks.exe"), "/?")),
  isInstalled: () => succeeds(schtasks("/query")),

  async install(service) {
    const user = (await run(systemProgram("whoami.exe"), "/user", "/fo", "csv", "/nh")).match(/S-1-[\d-]+/)?.[0];
    const file = join(service.cwd, "task.xml");
    writeFileSync(file, `\uFEFF${taskText(service, user ?? userInfo().username)}`, "utf16le");
    await schtasks("/create", "/xml", file, "/f").finally(() => rmSync(file));
    await this.restart();
    return "It runs now, and whenever you are logged in.";
  },

  async restart() {
    await succeeds(schtasks("/end"));
    await schtasks("/run");
  },

  async remove() {
    await succeeds(schtasks("/end"));
    await schtasks("/delete", "/f");
  },
};
