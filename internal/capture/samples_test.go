package capture

// The samples have the shapes that the commands print. Their names and figures are made up.
const (
	matrixSample = `	GPU0	GPU1	NIC0	CPU Affinity
GPU0	 X 	PHB	PIX	0-7
GPU1	PHB	 X 	PHB	0-7
NIC0	PIX	PHB	 X

NIC Legend:

  NIC0: mlx5_0
`
	pcieLegend = `Legend:
  X    = Self
  PHB  = Connection traversing a host bridge
  PXB  = Connection traversing several bridges
  PIX  = Connection traversing one bridge
`
	nvlinkSample = `GPU 0: Card A (UUID: GPU-0)
	 Link 0: 26.562 GB/s
	 Link 1: <inactive>
	 Link 2: Dozing
GPU 1: Card A (UUID: GPU-1)
Nvlink queries are not supported for Devices in MIG mode
`
	c2cSample = `GPU 0: Card A (UUID: GPU-0)
	 C2C Link 0: 44.7 GB/s
`
	ibstatSample = `CA 'mlx5_0'
	CA type: MT4123
	Number of ports: 2
	Port 1:
		State: Active
		Physical state: LinkUp
		Rate: 200
		Base lid: 7
		Link layer: InfiniBand
	Port 2:
		State: Initializing
		Physical state: LinkUp
		Rate: 200
		Link layer: InfiniBand
`
	devinfoSample = `hca_id:	rocep3s0f0
	transport:			InfiniBand (0)
	phys_port_cnt:			1
		port:	1
			state:			PORT_ACTIVE (4)
			link_layer:		Ethernet
hca_id:	mlx5_4
	transport:			InfiniBand (0)
		port:	1
			state:			PORT_ACTIVE (4)
			link_layer:		InfiniBand
			active_width:		4X (2)
			active_speed:		100.0 Gbps (128)
			phys_state:		LINK_UP (5)
`
	ethtoolSample = `Settings for enp3s0f0np0:
	Supported link modes:   25000baseCR/Full
	                        100000baseCR4/Full
	Advertised pause frame use: No
	Speed: 50000Mb/s
	Duplex: Full
	Link detected: yes
`
	p2pSample = `[P2P (Peer-to-Peer) GPU Bandwidth Latency Test]
Device: 0, Card A, pciBusID: b1, pciDeviceID: 0, pciDomainID:0
Device: 1, Card A, pciBusID: 4, pciDeviceID: 0, pciDomainID:0
Device=0 CAN Access Peer Device=1
P2P Connectivity Matrix
     D\D     0     1
     0	     1     1
     1	     1     1
Unidirectional P2P=Disabled Bandwidth Matrix (GB/s)
   D\D     0      1
     0 800.00  11.00
     1  12.00 800.00
Bidirectional P2P=Enabled Bandwidth Matrix (GB/s)
   D\D     0      1
     0 800.00  96.50
     1  97.00 800.00
P2P=Enabled Latency (P2P Writes) Matrix (us)
   GPU     0      1
     0   1.50   2.50
     1   2.50   1.50
`
	nvbandwidthSample = `nvbandwidth Version: v0.7
Driver Version: 570.1

Device 0: Card A (00000000:04:00)
Device 1: Card A (00000000:B1:00)

Running host_to_device_memcpy_ce.
memcpy CE CPU(row) -> GPU(column) bandwidth (GB/s)
           0         1
 0     25.10     24.90

SUM host_to_device_memcpy_ce 50.00

Running device_to_device_bidirectional_memcpy_read_ce.
memcpy CE GPU(row) <-> GPU(column) Total bandwidth (GB/s)
           0         1
 0       N/A    180.00
 1    182.00       N/A

Running device_to_device_latency_sm.
Device to Device Latency SM GPU(row) <-> GPU(column) (ns)
           0         1
 0       N/A    700.00
 1    700.00       N/A
`
	ncclSample = `# nccl-tests version 2.17.1
# Collective test starting: all_reduce_perf
# nThread 1 nGpus 2 minBytes 8 maxBytes 1073741824
# Using devices
#  Rank  0 Group  0 Pid     41 on  node-a device  0 [0000:04:00] Card A
#  Rank  1 Group  0 Pid     41 on  node-a device  1 [0000:b1:00] Card A
#                                         out-of-place                  in-place
#       size      count   type redop root    time  algbw  busbw #wrong    time  algbw  busbw #wrong
#        (B) (elements)                      (us) (GB/s) (GB/s)           (us) (GB/s) (GB/s)
           8          2  float   sum   -1    9.10   0.00   0.00      0    9.00   0.00   0.00      0
node-a:41:41 [0] NCCL INFO Connected all rings
  1073741824  268435456  float   sum   -1   15000  40.00  71.50      0   15100  39.00  71.00      0
# Out of bounds values : 0 OK
# Avg bus bandwidth    : 35.6
`
	perftestSample = `---------------------------------------------------------------------------
                    RDMA_Write BW Test
 Dual-port       : OFF		Device         : mlx5_0
 Link type       : IB
 local address: LID 0x07 QPN 0x0011 PSN 0x1
---------------------------------------------------------------------------
 #bytes     #iterations    BW peak[MB/sec]    BW average[MB/sec]   MsgRate[Mpps]
 2          5000             7.00               6.00               3.145728
 65536      5000             20500.00           20000.00           0.320000
`
	streamSample = `STREAM version $Revision: 5.10 $
Array size = 80000000 (elements), Offset = 0 (elements)
Number of Threads counted = 16
Function    Best Rate MB/s  Avg time     Min time     Max time
Copy:          150000.0     0.009000     0.008500     0.009500
Triad:         170500.4     0.012000     0.011300     0.012500
`
)
