// Printed by `python -m apps.fit_libm`. Lowest order first.

constexpr double ln2_parts[] = {
    0x1.62e42ff000000p-1, -0x1.718432a1b0e26p-35};
constexpr double ln10_parts[] = {
    0x1.26bb1b8000000p+1, 0x1.daaa8ac16ea57p-26};
constexpr double log2e_parts[] = {
    0x1.7154768000000p+0, -0x1.6a3e80f444178p-27};
constexpr double log10e_parts[] = {
    0x1.bcb7b18000000p-2, -0x1.6c8d78e6acaa4p-29};
constexpr double two_thirds_parts[] = {
    0x1.5558000000000p-1, -0x1.5555555555555p-16};
constexpr double quarter_turn_parts[] = {
    0x1.921fb54800000p+0, -0x1.de973dc800000p-31, -0x1.9d9cceb800000p-62, -0x1.1fc8f8cbb5bf7p-93};
constexpr double pi_parts[] = {
    0x1.921fb54442d18p+1, 0x1.1a62633145c07p-53};
constexpr double atan_half_parts[] = {
    0x1.dac670561bb40p-2, 0x1.ed15bf9117b2fp-51};
constexpr unsigned long turns_a_radian[] = {  // times 2^232
    0x10e4107f9458eaf7, 0x4d377036d8a5664f, 0x91054a7f09d5f47d, 0x28be60db93};
constexpr double exp_tail[] = {  // within 1e-18
    0x1.0000000000000p-1, 0x1.5555555555557p-3, 0x1.5555555555556p-5, 0x1.11111111100b6p-7,
    0x1.6c16c16c162bfp-10, 0x1.a01a01abfc8ddp-13, 0x1.a01a01a6e448ep-16, 0x1.71de01f07539bp-19,
    0x1.27e4db3f36203p-22, 0x1.af4e70dd7207dp-26, 0x1.1f7350a074034p-29};
constexpr double log_tail[] = {  // within 3e-16
    0x1.5555555555558p-1, 0x1.99999999952e2p-2, 0x1.2492492df148dp-2, 0x1.c71c62e5800a1p-3,
    0x1.7462b4ab2ef6bp-3, 0x1.39fe606542ddep-3, 0x1.2b584aae78a57p-3};
constexpr double wide_log_tail[] = {  // within 2e-18
    0x1.999999999999ap-2, 0x1.2492492492521p-2, 0x1.c71c71c6eaa8dp-3, 0x1.745d177a8f200p-3,
    0x1.3b1395d4f9e5fp-3, 0x1.1118c74823a2ep-3, 0x1.df7ce9a6bcccbp-4, 0x1.e02d197c00c78p-4};
constexpr double sin_tail[] = {  // within 2e-17
    -0x1.5555555555555p-3, 0x1.1111111110b8fp-7, -0x1.a01a019e7b518p-13, 0x1.71de378bbd711p-19,
    -0x1.ae5fffc91a3e2p-26, 0x1.5e0711724951fp-33};
constexpr double cos_tail[] = {  // within 1e-18
    0x1.5555555555555p-5, -0x1.6c16c16c16955p-10, 0x1.a01a019f4a826p-16, -0x1.27e4fa1272706p-22,
    0x1.1eeb634b132cdp-29, -0x1.907999e6897e2p-37};
constexpr double atan_tail[] = {  // within 4e-18
    -0x1.5555555555555p-2, 0x1.99999999998c5p-3, -0x1.2492492485503p-3, 0x1.c71c71bd2b8bcp-4,
    -0x1.745d154c84f7ap-4, 0x1.3b1375ce5bdc6p-4, -0x1.110c9ce7b0572p-4, 0x1.e170800a46210p-5,
    -0x1.ab59b417b2d3fp-5, 0x1.7001816fd063fp-5, -0x1.0f62bba6a2558p-5, 0x1.e4167464d3de8p-7};
constexpr double erf_tail[] = {  // within 7e-18
    0x1.06eba8214db68p-3, -0x1.812746b0379c1p-2, 0x1.ce2f21a040f66p-4, -0x1.b82ce31203772p-6,
    0x1.565bccfa44156p-8, -0x1.c02db0665e53dp-11, 0x1.f9a2be4f731a1p-14, -0x1.f4ca838adb73bp-17,
    0x1.b981d78881a5dp-20, -0x1.5c131500d3f88p-23, 0x1.d76af6ca49787p-27, -0x1.ac9585a44fe29p-31};
constexpr double erfc_tail[] = {  // within 2e-17
    0x1.dd2c8b74febf6p-3, -0x1.1df1ad154a29cp-3, 0x1.f7f5df66fd951p-7, 0x1.16ecefcfa6077p-4,
    -0x1.9ddb23c3e98a6p-4, 0x1.7fee004df6263p-4, -0x1.0fb06dfe46987p-4, 0x1.3079edfa1033fp-5,
    -0x1.0962388367b2fp-6, 0x1.49c671893963fp-8, -0x1.8d4a9dc0d22f3p-11, -0x1.a1de7c6e9ac9cp-13,
    0x1.3be0b393ee921p-13, -0x1.996ad056e530bp-16, -0x1.78a43458cca4bp-17, 0x1.7fb88e391a9fep-18,
    0x1.4392983419eddp-22, -0x1.c05fc977974eap-21, 0x1.0d535fce28f99p-24, 0x1.ef6c0c38d1a2bp-24,
    -0x1.09198a32cd9a9p-27, -0x1.d5bb4c6d5b92dp-27, -0x1.f47207b168acdp-30};
constexpr double exp2f_tail[] = {  // within 2e-10
    0x1.62e42fefa39efp-1, 0x1.ebfbe045f4d3cp-3, 0x1.c6b08d883dca1p-5, 0x1.3b2a1b7152befp-7,
    0x1.5d879ead06a82p-10, 0x1.443fffc90db59p-13, 0x1.00a581594758ep-16};
constexpr double log2f_series[] = {  // within 1e-11
    0x1.71547652bed13p+1, 0x1.ec709d13c0821p-1, 0x1.27777f461993ep-1, 0x1.a58dceca72ce8p-2,
    0x1.5ce39e0f72792p-2};
constexpr double sinpif_series[] = {  // within 5e-11
    0x1.921fb54425516p+1, -0x1.4abbce51c31dap+2, 0x1.466bc06900900p+1, -0x1.32d12ebe6b560p-1,
    0x1.5014072bd9ca2p-4, -0x1.cc9b5f3456b49p-8};
constexpr double atanf_series[] = {  // within 6e-10
    0x1.fffffffa9950fp-1, -0x1.55554396ed4f3p-2, 0x1.999012eb451a8p-3, -0x1.23a0293a1e05ap-3,
    0x1.b0f0b027a8b47p-4, -0x1.edacc7d5ec163p-5};
constexpr double erff_series[] = {  // within 1e-09
    0x1.20dd74fece720p+0, -0x1.81273e7a02443p-2, 0x1.ce2d10ed44e09p-4, -0x1.b7faba961c85ap-6,
    0x1.541270c79ca2cp-8, -0x1.a45087f1a200ap-11, 0x1.4a5690869d13fp-14};
constexpr double erfcf_tail[] = {  // within 1e-09
    0x1.dd2c8b7f23f02p-3, -0x1.1df1afd69caa2p-3, 0x1.f7f5622bab157p-7, 0x1.16edff1c5addep-4,
    -0x1.9dd8a8e08d833p-4, 0x1.7fe0ab2fa1ed2p-4, -0x1.0fd495eefd96bp-4, 0x1.30da54b4979abp-5,
    -0x1.062ddc52966d6p-6, 0x1.4dbcbcfc15db3p-8, -0x1.208702de32a46p-10, -0x1.4ba7a5277d5d6p-11};
