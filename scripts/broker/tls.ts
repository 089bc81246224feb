import { type Certificates, CLIENT_NAME, generateCertificates } from './certificates.js';
import { onNewHost } from './host.js';
import type { NodeOptions } from './node-files.js';
import { bootNode, type BrokerNode } from './node.js';
import { freePort, LOOPBACK } from './ports.js';

/** How to set up a node with a TLS listener. */
export interface TlsNodeOptions extends NodeOptions {
  /** Refuses clients that show no certificate. */
  requireClientCertificate?: boolean;
  /** Offers the EXTERNAL mechanism beside PLAIN, and adds the account that the client certificate names. */
  external?: boolean;
}

/** A node that listens for TLS as well. Its `url` is still the plain listener. */
export type TlsNode = BrokerNode & { tlsUrl: string; certificates: Certificates };

/** Starts a node with a TLS listener and freshly generated certificates. */
export function startTlsNode(options: TlsNodeOptions = {}): Promise<TlsNode> {
  return onNewHost(async (host) => {
    const certificates = await generateCertificates(host.scratch.path);
    const tlsPort = await freePort();
    const config = {
      'listeners.ssl.default': `${LOOPBACK}:${tlsPort}`,
      'ssl_options.cacertfile': certificates.ca.certFile,
      'ssl_options.certfile': certificates.server.certFile,
      'ssl_options.keyfile': certificates.server.keyFile,
      'ssl_options.verify': 'verify_peer',
      'ssl_options.fail_if_no_peer_cert': options.requireClientCertificate ?? false,
      ...(options.external && {
        'auth_mechanisms.1': 'PLAIN',
        'auth_mechanisms.2': 'EXTERNAL',
        ssl_cert_login_from: 'common_name',
      }),
      ...options.config,
    };
    const plugins = [...(options.external ? ['rabbitmq_auth_mechanism_ssl'] : []), ...(options.plugins ?? [])];
    const node = await bootNode(host, 'rabbit', { ...options, config, plugins });
    if (options.external) await node.addUser({ username: CLIENT_NAME, password: crypto.randomUUID() });
    return Object.assign(node, { tlsUrl: `amqps://guest:guest@${LOOPBACK}:${tlsPort}`, certificates });
  });
}
