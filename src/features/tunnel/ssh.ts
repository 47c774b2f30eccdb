import type { Driver } from "./driver.js";
import type { SshRelay } from "./settings.js";

const OPTIONS = [
  "BatchMode=yes",
  "ForwardAgent=no",
  "ForwardX11=no",
  // A shared connection would outlive the gateway, and keep the forward with it.
  "ControlMaster=no",
  "ControlPath=none",
  "ClearAllForwardings=no",
  "ExitOnForwardFailure=yes",
  // With these a cut link is noticed in about five seconds, and used again within seconds of its return.
  "ServerAliveInterval=2",
  "ServerAliveCountMax=2",
  "ConnectTimeout=5",
];
/** What `-v` adds, which is the only way to hear that the forward was granted. */
const VERBOSE = /^(?:debug\d:|OpenSSH_|Authenticated to |Transferred: |Bytes per second: )/;

/** The system's ssh, with the user's own keys, configuration and known hosts. */
export function sshDriver({ user, host, port, socket }: SshRelay, publicUrl: string, env: NodeJS.ProcessEnv): Driver {
  const destination = [...(port ? ["-p", port] : []), ...(user ? ["-l", user] : [])];
  const byHand = ["ssh", "-N", ...destination, host].join(" ");
  return {
    program: "ssh",
    installation: "Install the OpenSSH client.",
    // A jump host's ssh does not inherit BatchMode, and must not open a window to ask for a password either.
    env: { SSH_AUTH_SOCK: env.SSH_AUTH_SOCK, KRB5CCNAME: env.KRB5CCNAME, SSH_ASKPASS_REQUIRE: "never" },
    callerHeader: "x-forwarded-for",
    maxBackoffMs: 3000,
    args: (local) => [
      ...["-v", "-N", ...OPTIONS.flatMap((option) => ["-o", option])],
      ...["-R", `${socket}:127.0.0.1:${local}`, ...destination, "--", host],
    ],
    async follow(lines, ready) {
      for await (const line of lines)
        if (line.includes(`remote forward success for: listen ${socket}`)) ready(publicUrl);
    },
    shown: (line) => (VERBOSE.test(line) ? undefined : line),
    mistakes: [
      [
        /IDENTIFICATION HAS CHANGED|Host key for .* has changed/,
        "The relay's host key is not the one in known_hosts. Find out why before you remove the old one with ssh-keygen -R.",
      ],
      [
        /Host key verification failed/,
        `The relay's host key is unknown. Check its fingerprint, and accept it by running this once: ${byHand}`,
      ],
      [
        /Permission denied \(|Too many authentication failures/,
        "The relay refused your key. Give its public half to the relay's setup.sh. If it has a passphrase, run ssh-add.",
      ],
      [
        /remote port forwarding failed/,
        `The relay could not open ${socket}. Set it up with deploy/relay/setup.sh, which makes the folder and allows the forward.`,
      ],
    ],
  };
}
